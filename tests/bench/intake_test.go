package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/tests/harness"
)

const webhookSize = 25 << 10

// intake is a cluster that queues events and cannot work on them, because its
// forge never answers about a pull request. Like etcd, it then only stores.
type intake struct {
	*rig
	header  http.Header
	payload map[string]any
	made    int
}

func startIntake(b *testing.B) *intake {
	b.Helper()
	in := &intake{rig: startRig(b, clusterSize)}
	in.Forge.Fail(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.Contains(r.URL.Path, "/pulls") {
			<-r.Context().Done()
			return
		}
		next.ServeHTTP(w, r)
	})
	in.NewRepo(b, nil).OpenPull(b, "change", terraformProjects(1, 1, 0)).Comment(b, "atoll plan")
	genuine := in.held(b, "pull_request_comment", "created")
	in.header = genuine.Header
	must(b, json.Unmarshal(genuine.Body, &in.payload))

	// One long string would be quicker to parse than a real webhook of this size.
	var padding []any
	for len(in.encode()) < webhookSize-64 {
		padding = append(padding, in.payload["sender"])
		in.payload["padding"] = padding
	}
	in.payload["padding"] = padding[1:]
	return in
}

func (in *intake) encode() []byte {
	body, _ := json.Marshal(in.payload) // it came from JSON
	return body
}

// webhook is a new comment on one of 100 pull requests, signed.
func (in *intake) webhook() harness.Webhook {
	in.made++
	in.payload["comment"].(map[string]any)["id"] = 1_000_000 + in.made
	in.payload["issue"].(map[string]any)["number"] = 1 + in.made%100
	body := in.encode()
	body = append(body, bytes.Repeat([]byte(" "), webhookSize-len(body))...)
	hook := in.Sign(harness.Webhook{Header: in.header}, body)
	hook.Header.Set("X-Gitea-Delivery", strconv.Itoa(in.made))
	return hook
}

// write succeeds only for a new event that is on a majority's disks.
func (in *intake) write(ctx context.Context, member int, hook harness.Webhook) error {
	answer, err := post(ctx, in.Nodes[member].URL+"/events", hook.Header, hook.Body)
	if err != nil {
		return err
	}
	var receipt wire.Receipt
	if json.Unmarshal(answer, &receipt) != nil || receipt.Result != "queued" {
		return fmt.Errorf("the webhook was not queued: %s", answer)
	}
	return nil
}

func (in *intake) leader(b *testing.B) int {
	b.Helper()
	harness.Eventually(b, "the nodes to agree", func() bool {
		views := map[string]bool{}
		for _, n := range in.Nodes {
			status, err := n.Status()
			if err != nil || status.Leader == "" || status.Spooled > 0 {
				return false
			}
			views[fmt.Sprint(status.Leader, " ", status.Index)] = true
		}
		return len(views) == 1
	})
	return slices.Index(in.Nodes, in.Leader(b))
}

func (in *intake) process(member int) *harness.Process { return in.Nodes[member].Process() }

func (in *intake) launch(b *testing.B, member int) {
	b.Helper()
	harness.Start(b, in.Nodes[member])
}

var web = &http.Client{Timeout: harness.Patience, Transport: &http.Transport{MaxIdleConnsPerHost: clients, WriteBufferSize: 2 * webhookSize}}

// post returns the body of an answer of 200. Any other is an error.
func post(ctx context.Context, url string, header http.Header, body []byte) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if header != nil {
		req.Header = header
	}
	resp, err := web.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s: %s", url, resp.Status, answer)
	}
	return answer, err
}
