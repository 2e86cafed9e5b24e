// Demo starts a real Gitea and three Atoll peers on loopback, and takes a project
// without a backend through two pull requests. It loses the leader between the first
// plan and its apply, and then the node that applied. It exits 0 only if both were
// applied, and the second planned only its own change.
package main

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/atoll/atoll/api/client"
	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/tests/harness"
)

const (
	greeting = "Hello from a plan that outlived its leader."
	farewell = "Goodbye from a state that outlived its node."
)

// account is the web UI's admin.
var account = wire.Credentials{User: "admin", Password: rand.Text()}

func main() {
	stay := flag.Bool("stay", false, "leave everything running until Ctrl-C")
	flag.Parse()
	t := &harness.Scope{}
	defer t.Close()
	finished, interrupts := make(chan struct{}), make(chan os.Signal, 1)
	signal.Notify(interrupts, syscall.SIGINT, syscall.SIGTERM)
	go func() {
		defer close(finished)
		c, pull := play(t)
		if *stay {
			invite(t, c, pull)
		}
	}()
	select {
	case <-finished:
		if *stay {
			<-interrupts
		}
	case <-interrupts:
		t.Fatalf("interrupted")
	}
}

func play(t harness.T) (*harness.Cluster, *harness.Pull) {
	step("Building Atoll, and starting Gitea and three peers")
	c := startCluster(t)
	showCommand(t, c, "status")

	step("Opening a pull request for a project that has no backend")
	dir, repo := t.TempDir(), c.NewRepo(t, nil)
	code := localFile(dir, "greeting", greeting)
	first := repo.OpenPull(t, "add-greeting", map[string]string{"notes/main.tf": code})
	show(first.Answer(t, 1, "Ran Plan", "| planned |", "Atoll will keep its state", atollURL(c)+"/ui/"))
	first.AwaitStatus(t, first.Head(t), "atlantis/plan", "success")

	leader := c.Leader(t)
	step("Killing the leader, %s, and deleting its data (the plan was made on %s)", leader.Name, c.Workspaces(t)[0].Node)
	leader.Wipe(t)
	fmt.Printf("%s leads now.\n", c.Leader(t).Name)
	applier := apply(t, c, first, filepath.Join(dir, "greeting"), greeting)
	first.Merge(t)
	replaceDead(t, c)

	step("Killing the node that applied, %s, and deleting its data", applier.Name)
	applier.Wipe(t)
	fmt.Printf("%s leads now.\n", c.Leader(t).Name)

	step("Opening a second pull request, which must plan only its own change")
	second := repo.OpenPull(t, "add-farewell", map[string]string{"notes/main.tf": code + localFile(dir, "farewell", farewell)})
	show(second.Answer(t, 1, "local_file.farewell", "Plan: 1 to add, 0 to change, 0 to destroy"))
	apply(t, c, second, filepath.Join(dir, "farewell"), farewell)

	state := harness.All(t, c, (*client.Client).States)[0]
	step("The cluster keeps the project's state: atoll states versions %s", state.Name)
	showCommand(t, c, "states", "versions", state.Name)
	return c, second
}

func startCluster(t harness.T) *harness.Cluster {
	c := harness.NewCluster(t, harness.ClusterConfig{Binary: harness.BuildAtoll(t), Gitea: harness.StartGitea(t), Size: 3})
	for _, n := range c.Nodes {
		n.Args = append(n.Args, "--atoll-url", atollURL(c), "--web-username", account.User)
		n.Env = append(n.Env, "ATOLL_WEB_PASSWORD="+account.Password)
	}
	harness.Start(t, c.Nodes...)
	return c
}

// atollURL is where the links in comments lead. A real cluster has a load balancer there.
func atollURL(c *harness.Cluster) string { return c.Nodes[0].URL }

func localFile(dir, name, content string) string {
	return fmt.Sprintf("resource \"local_file\" %q {\n  filename = %q\n  content  = %q\n}\n", name, filepath.Join(dir, name), content)
}

// apply has a plan applied that writes a file, and returns the node that did it.
func apply(t harness.T, c *harness.Cluster, pull *harness.Pull, file, content string) *harness.Node {
	step("Commenting `atoll apply`")
	show(pull.Ask(t, "atoll apply", "Ran Apply", "| applied |"))
	pull.AwaitStatus(t, pull.Head(t), "atlantis/apply", "success")
	written, err := os.ReadFile(file)
	if err != nil || string(written) != content {
		t.Fatalf("the apply did not write its file: %q, %v", written, err)
	}
	runs := c.Runs(t)
	node := c.Node(t, runs[len(runs)-1].Node)
	step("Applied on %s, which wrote: %s", node.Name, written)
	return node
}

func replaceDead(t harness.T, c *harness.Cluster) {
	step("Starting the dead node again, with its empty disk")
	harness.Start(t, c.Others(c.Up()...)...)
	harness.Eventually(t, "it to vote again", func() bool {
		status, err := c.Leader(t).Status()
		return err == nil && len(status.Nodes) == len(c.Nodes) && status.Tolerance > 0 && len(status.Warnings) == 0
	})
	showCommand(t, c, "status")
}

func invite(t harness.T, c *harness.Cluster, pull *harness.Pull) {
	replaceDead(t, c)
	logIn(t, c)
	step("Everything stays up until Ctrl-C")
	fmt.Printf("Pull request  %s\nGitea login   %s, password %s\n", pull.URL, c.Gitea.Author.Name, c.Gitea.Author.Password)
	fmt.Printf("Web UI        %s/ui/\nAtoll login   %s, password %s\n", atollURL(c), account.User, account.Password)
	for _, n := range c.Nodes {
		fmt.Printf("%-13s %s, process %d, log %s\n", n.Name, n.URL, n.Process().Pid(), n.LogPath)
	}
	cmd := c.Command("status")
	env := slices.DeleteFunc(cmd.Env, func(s string) bool { return !strings.HasPrefix(s, "ATOLL_A") })
	fmt.Printf("\nexport %s\n%s\n", strings.Join(env, " "), cmd)
}

// logIn makes sure that the login works before it is printed.
func logIn(t harness.T, c *harness.Cluster) {
	body, _ := json.Marshal(account) // plain data
	req, err := http.NewRequest(http.MethodPost, atollURL(c)+"/login", bytes.NewReader(body))
	if err != nil {
		t.Fatalf("log in: %v", err)
	}
	req.Header.Set("Atoll-UI", "1") // as the login page does
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatalf("log in: %v", err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		t.Fatalf("log in: %s", resp.Status)
	}
}

func step(format string, args ...any) { fmt.Printf("\n==> "+format+"\n\n", args...) }

func show(text string) {
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(line, "<!--") {
			fmt.Print("    ", line)
		}
	}
}

func showCommand(t harness.T, c *harness.Cluster, args ...string) {
	out, err := c.Command(args...).CombinedOutput()
	if err != nil {
		t.Fatalf("atoll %v: %v\n%s", args, err, out)
	}
	show(string(out))
}
