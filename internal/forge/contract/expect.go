package contract

import (
	"context"
	"fmt"
	"reflect"
	"time"

	"github.com/atoll/atoll/internal/forge"
)

const (
	// patience is how long a forge may take to show what has been done.
	patience = time.Minute
	// maxAge is how far the time of something just done may be from this machine's.
	maxAge = 10 * time.Minute
)

// eventually repeats check until it passes, the forge refuses a call, or patience runs out.
func eventually(ctx context.Context, check func() error) (err error) {
	if stopped := forge.Poll(ctx, patience, func() (bool, error) {
		err = check()
		return err == nil || forge.Is(err, forge.Refused), nil
	}); stopped != nil {
		return stopped
	}
	return err
}

func same[V any](what string, got, want V) error {
	if reflect.DeepEqual(got, want) {
		return nil
	}
	return fmt.Errorf("%s: got %.600s, want %.600s", what, fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
}

func recent(what string, at time.Time) error {
	if time.Since(at).Abs() > maxAge {
		return fmt.Errorf("%s is %s, which is not about now", what, at.Format(time.RFC3339))
	}
	return nil
}

// fails checks that a call has failed with one of the faults.
func fails(what string, err error, faults ...forge.Fault) error {
	if err == nil {
		return fmt.Errorf("%s was accepted", what)
	}
	for _, fault := range faults {
		if forge.Is(err, fault) {
			return nil
		}
	}
	return fmt.Errorf("%s failed in an unexpected way: %w", what, err)
}
