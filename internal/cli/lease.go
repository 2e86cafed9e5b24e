package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/atoll/atoll/api/client"
	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/internal/proc"
	"github.com/atoll/atoll/internal/workqueue"
)

func lockCommand() *cli.Command {
	all := func(api *client.Client, ctx context.Context) ([]wire.Lease, error) {
		return api.Leases(ctx, wire.Page{})
	}
	run := adminCommand("run", "NAME -- COMMAND"+moreArguments, "run a command while holding a lease, and stop it if the lease is lost", runUnderLease,
		&cli.DurationFlag{Name: "ttl", Value: 30 * time.Second, Usage: "the `DURATION` for which the lease outlasts this process"},
		&cli.DurationFlag{Name: "wait", Value: time.Hour, Usage: "the `DURATION` to wait for the lease"})
	run.Description = "The command finds the fencing token in ATOLL_LEASE_TOKEN. Its exit code is passed on.\nIt runs in a process group of its own, so it cannot read from the terminal."
	show := detailCommand("show a lease", (*client.Client).Lease)
	show.ArgsUsage = "NAME"
	return group("lock", "hold named leases, for other tools", "atoll lock run deploy -- ./deploy.sh prod", run, show,
		showCommand("list", "list the leases that are held", all, func(t *table, leases []wire.Lease) {
			t.row("NAME", "HOLDER", "TOKEN", "SINCE", "WAITERS")
			for _, l := range leases {
				t.row(l.Name, l.Holder, fmt.Sprint(l.Token), when(l.Since), strings.Join(l.Waiters, " "))
			}
		}))
}

var stopSignals = []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT}

// heldLease is a lease that this process holds.
type heldLease struct {
	api   *client.Client
	lease wire.Lease
	ttl   time.Duration
	// renewed is when the last successful renewal was sent. The lease lasts for at
	// least ttl after that.
	renewed time.Time
}

func runUnderLease(c *cli.Context, api *client.Client) error {
	name, argv := c.Args().First(), c.Args().Tail()
	if len(argv) < 2 || argv[0] != "--" {
		return usagef("`atoll lock run` takes a name, --, and a command")
	}
	cmd := exec.Command(argv[1], argv[2:]...)
	if cmd.Err != nil {
		return cmd.Err
	}
	signal.Ignore(syscall.SIGTSTP) // Ctrl-Z would stop the renewals but not the command
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, stopSignals...)
	defer signal.Stop(signals)
	ctx, stop := signal.NotifyContext(c.Context, stopSignals...)
	defer stop()
	l := &heldLease{api: api, ttl: c.Duration("ttl")}
	if err := l.acquire(ctx, c, name); err != nil {
		return err
	}
	defer l.release()
	// Renew at once, because after a wait it is not known when the lease was granted.
	if err := l.renew(ctx); err != nil {
		return err
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = c.App.Reader, c.App.Writer, c.App.ErrWriter
	cmd.Env = append(slices.Clone(os.Environ()), fmt.Sprint("ATOLL_LEASE_TOKEN=", l.lease.Token))
	cmd.SysProcAttr, cmd.WaitDelay = proc.Dependent(), time.Second
	if err := cmd.Start(); err != nil {
		return err
	}
	return l.supervise(signals, cmd)
}

func (l *heldLease) acquire(ctx context.Context, c *cli.Context, name string) (err error) {
	host, _ := os.Hostname()
	req := wire.AcquireLease{Holder: fmt.Sprintf("%.200s/%d/%.6s", host, os.Getpid(), rand.Text()), TTLSeconds: l.ttl.Seconds()}
	l.lease, err = l.api.AcquireLease(ctx, name, req)
	deadline := time.Now().Add(c.Duration("wait"))
	if hasStatus(err, http.StatusConflict) && time.Until(deadline) > 0 {
		_, _ = fmt.Fprintf(c.App.ErrWriter, "waiting: %v\n", err)
	}
	// Keep waiting while the lease is taken, and also if a proxy or a lost node cut a wait short.
	for waited := false; time.Until(deadline) > 0 && ctx.Err() == nil; waited = true {
		if !hasStatus(err, http.StatusConflict, http.StatusGone) && (!waited || exitCodeOf(err) != exitUnavailable) {
			break
		} else if waited {
			workqueue.Sleep(ctx, 250*time.Millisecond)
		}
		req.WaitSeconds = max(min(time.Until(deadline), time.Hour).Seconds(), 0)
		l.lease, err = l.api.AcquireLease(ctx, name, req)
	}
	return err
}

func (l *heldLease) renew(ctx context.Context) error {
	sent := time.Now()
	ctx, cancel := context.WithTimeout(ctx, l.ttl/4)
	defer cancel()
	_, err := l.api.RenewLease(ctx, l.lease.Name, l.lease.Token)
	if err == nil {
		l.renewed = sent
	}
	return err
}

// keepRenewing renews the lease until ctx ends. It fails if the lease is lost or has
// only a quarter of its TTL left.
func (l *heldLease) keepRenewing(ctx context.Context) error {
	for pause := l.ttl / 5; ; {
		bounded, cancel := context.WithDeadline(ctx, l.renewed.Add(l.ttl*3/4))
		workqueue.Sleep(bounded, pause)
		err := l.renew(bounded)
		timedOut := bounded.Err() != nil
		cancel()
		switch pause = l.ttl / 5; {
		case ctx.Err() != nil:
			return nil
		case hasStatus(err, http.StatusConflict), err != nil && timedOut:
			return exitError{exitLeaseLost, fmt.Errorf("lease %s is lost, so the command was stopped: %w", l.lease.Name, err)}
		case err != nil:
			pause = l.ttl / 50
		}
	}
}

// supervise waits for the command, and forwards signals to it. If the lease is lost,
// the command gets SIGTERM, and then SIGKILL before anyone else can acquire the lease.
func (l *heldLease) supervise(signals <-chan os.Signal, cmd *exec.Cmd) error {
	running, ended := context.WithCancel(context.Background())
	defer ended()
	group := -cmd.Process.Pid
	defer func() { _ = syscall.Kill(group, syscall.SIGKILL) }() // background processes must not outlive the lease
	go func() {
		for running.Err() == nil {
			select {
			case s := <-signals:
				_ = syscall.Kill(group, s.(syscall.Signal))
			case <-running.Done():
			}
		}
	}()
	lost := make(chan error, 1)
	go func() {
		err := l.keepRenewing(running)
		if err != nil {
			_ = syscall.Kill(group, syscall.SIGTERM)
			workqueue.Sleep(running, time.Until(l.renewed.Add(l.ttl*19/20)))
			_ = syscall.Kill(group, syscall.SIGKILL)
		}
		lost <- err
	}()
	err := cmd.Wait()
	ended()
	if loss := <-lost; loss != nil {
		return loss
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		if status := exit.Sys().(syscall.WaitStatus); status.Signaled() {
			return exitError{code: 128 + int(status.Signal())}
		}
		return exitError{code: exit.ExitCode()}
	}
	return nil
}

// release frees the lease early for the next waiter. Errors are ignored, because the
// lease expires anyway.
func (l *heldLease) release() {
	ctx, cancel := context.WithTimeout(context.Background(), min(l.ttl, 10*time.Second))
	defer cancel()
	_ = l.api.ReleaseLease(ctx, l.lease.Name, l.lease.Token)
}
