package cli

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/agext/levenshtein"
	"github.com/urfave/cli/v2"
	"go.yaml.in/yaml/v3"

	"github.com/atoll/atoll/internal/config"
)

// readConfigFile sets each flag that is not already set from the --config file. It
// returns the file's webhooks list, which has no flag.
func (s *settings) readConfigFile() (webhooks *yaml.Node) {
	if s.String("config") == "" {
		return nil
	}
	data, err := os.ReadFile(s.path("config", ""))
	var root *yaml.Node
	if err == nil {
		root, err = config.ReadYAML(s.String("config"), data)
	}
	if s.check("config", err); err != nil || root.ShortTag() == "!!null" {
		return nil
	}
	if root.Kind != yaml.MappingNode {
		s.fileError(root, "it must map flags to values, as in `port: 4141`")
		return nil
	}
	names := s.flagNames()
	for pair := range slices.Chunk(root.Content, 2) {
		key, value := strings.ToLower(pair[0].Value), pair[1]
		switch flag := findFlag(s.Command, key); {
		case key == "webhooks":
			webhooks = value
		case flag == nil:
			s.warn("%s:%d: the key %q is not a flag, and has no effect%s", s.String("config"), pair[0].Line, key, suggest(key, names))
		case value.ShortTag() != "!!null" && !s.IsSet(flag.Names()[0]):
			s.setFromFile(flag, value)
		}
	}
	return webhooks
}

func (s *settings) setFromFile(flag cli.Flag, value *yaml.Node) {
	name, items := flag.Names()[0], []*yaml.Node{value}
	if value.Kind == yaml.SequenceNode {
		items = value.Content
	}
	var texts []string
	for _, item := range items {
		if item.Kind != yaml.ScalarNode {
			s.fileError(item, "%s takes text; put JSON in quotes", name)
			return
		}
		texts = append(texts, item.Value)
	}
	text := strings.Join(texts, ",")
	if _, toggle := flag.(*cli.BoolFlag); toggle {
		if word, ok := map[string]string{"yes": "true", "on": "true", "no": "false", "off": "false"}[strings.ToLower(text)]; ok {
			text = word
		}
	}
	if s.Set(name, text) != nil {
		s.fileError(value, "%q is not a value for %s; see `atoll server --help`", text, name)
	}
}

func (s *settings) fileError(at *yaml.Node, format string, args ...any) {
	s.mistakes = append(s.mistakes, fmt.Errorf("%s:%d: %s", s.String("config"), at.Line, fmt.Sprintf(format, args...)))
}

func (s *settings) flagNames() (names []string) {
	for _, f := range s.Command.Flags {
		names = append(names, f.Names()...)
	}
	return names
}

// suggest returns a "did you mean" suffix if a known name is close to name, and otherwise "".
func suggest(name string, known []string) string {
	for _, candidate := range known {
		if len(name) < 100 && levenshtein.Distance(strings.ReplaceAll(name, "_", "-"), strings.ReplaceAll(candidate, "_", "-"), nil) <= 2 {
			return "; did you mean " + candidate + "?"
		}
	}
	return ""
}
