package cli

import (
	"encoding/json"
	"net/http"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/atoll/atoll/internal/report"
)

// notices reads the receivers of notices from the webhooks list in --config, and
// the related flags.
func (s *settings) notices(list *yaml.Node) report.Notices {
	n := report.Notices{SlackToken: s.secret("slack-token"), SlackURL: s.url("slack-api-url"), Headers: s.noticeHeaders()}
	if list == nil || list.ShortTag() == "!!null" {
		return n
	}
	if list.Kind != yaml.SequenceNode {
		s.fileError(list, "webhooks must be a list")
		return n
	}
	for _, entry := range list.Content {
		r, event := s.receiver(entry)
		s.require(r.Channel == "" || n.SlackToken != "", "slack-token", "is required for a webhook of kind slack")
		switch event {
		case "apply":
			n.Receivers = append(n.Receivers, r)
		case "drift":
			n.DriftReceivers = append(n.DriftReceivers, r)
		}
	}
	return n
}

func (s *settings) receiver(entry *yaml.Node) (r report.Receiver, event string) {
	if entry.Kind != yaml.MappingNode {
		s.fileError(entry, "a webhook needs the keys event and kind")
		return r, ""
	}
	keys, fields := []string{"event", "kind", "channel", "url", "workspace-regex", "branch-regex"}, map[string]string{}
	for pair := range slices.Chunk(entry.Content, 2) {
		if fields[pair[0].Value] = pair[1].Value; !slices.Contains(keys, pair[0].Value) {
			s.fileError(pair[0], "a webhook has no key %q%s", pair[0].Value, suggest(pair[0].Value, keys))
		}
	}
	compile := func(key string) *regexp.Regexp {
		re, err := regexp.Compile(fields[key])
		if err != nil {
			s.fileError(entry, "%s: %v", key, err)
		}
		return re
	}
	r.Workspace, r.Branch = compile("workspace-regex"), compile("branch-regex")
	switch event, kind := fields["event"], fields["kind"]; {
	case event != "apply" && event != "drift":
		s.fileError(entry, "a webhook's event must be apply or drift")
	case kind == "slack" && fields["channel"] != "":
		r.Channel = fields["channel"]
	case kind == "http" && isWebURL(fields["url"]):
		r.URL = fields["url"]
	default:
		s.fileError(entry, "a webhook needs kind slack and a channel, or kind http and a url such as https://example.com")
	}
	return r, fields["event"]
}

func (s *settings) noticeHeaders() http.Header {
	text, header := s.secret("webhook-http-headers"), http.Header{}
	var fields map[string]json.RawMessage
	valid := text == "" || json.Unmarshal([]byte(text), &fields) == nil
	for name, raw := range fields {
		values := []string{""}
		valid = valid && (json.Unmarshal(raw, &values[0]) == nil || json.Unmarshal(raw, &values) == nil)
		header[http.CanonicalHeaderKey(name)] = values
	}
	s.require(valid, "webhook-http-headers", `must be like {"Authorization": "Bearer …", "X-Tag": ["a", "b"]}`)
	return header
}
