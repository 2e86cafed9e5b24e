package contract

import (
	"errors"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/atoll/atoll/internal/forge"
	"github.com/atoll/atoll/tests/harness"
	"github.com/atoll/atoll/tests/standin/model"
)

// promises are the suite. Each but Live is named for the methods that it checks.
var promises = map[string]func(*testing.T, driver){
	"Live":                         checkLive,
	"Ping,Examine,Host,Kind,Login": checkCredentials,
	"Sent,Parse":                   checkWebhooks,
	"Pull":                         checkPull,
	"OpenPulls":                    checkOpenPulls,
	"MergedSince":                  checkMergedSince,
	"Gone":                         checkGone,
	"ChangedSince":                 checkChangedSince,
	"Remote,HeadRef":               checkRemote,
	"CanWrite,Teams":               checkAccess,
	"Approved,DismissApprovals":    checkReviews,
	"Merge":                        checkMerge,
	"CommentsSince":                checkCommentsSince,
	"OwnComments,React":            checkOwnComments,
	"OwnIssues,OpenIssue":          checkIssues,
	"SetStatus":                    checkStatuses,
}

// runSuite checks every promise, side by side, each with a driver from start.
func runSuite(t *testing.T, start func(*testing.T) driver) {
	t.Parallel()
	for name, check := range promises {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			check(t, start(t))
		})
	}
}

var (
	change  = map[string]string{"main.tf": "# changed\n"}
	again   = map[string]string{"main.tf": "# again\n"}
	anyTime = cmpopts.IgnoreFields(forge.Comment{}, "Written")
)

func newMember(t *testing.T, d driver, r repo, name string, right model.Right) harness.User {
	t.Helper()
	user := d.NewUser(t, name)
	r.Grant(t, user, right)
	return user
}

// nextSecond waits until a forge's timestamps can differ from all earlier ones.
func nextSecond(t *testing.T) time.Time {
	t.Helper()
	next := time.Now().Truncate(time.Second).Add(time.Second)
	harness.Eventually(t, "the next second", func() bool { return time.Now().After(next) })
	return next
}

func must(t harness.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func equal[V any](t *testing.T, what string, got, want V, options ...cmp.Option) {
	t.Helper()
	if diff := cmp.Diff(want, got, options...); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func wantFault(t *testing.T, err error, want forge.Fault) {
	t.Helper()
	if failure, ok := errors.AsType[*forge.Error](err); !ok {
		t.Errorf("got %v, want a *forge.Error", err)
	} else if failure.Fault != want {
		t.Errorf("got fault %d, want %d: %v", failure.Fault, want, err)
	}
}

func wantRecent(t *testing.T, what string, at time.Time) {
	t.Helper()
	if time.Since(at).Abs() > harness.Patience {
		t.Errorf("%s is %v, which is not about now", what, at)
	}
}

// errorOf drops a call's value.
func errorOf[V any](_ V, err error) error { return err }
