package gitea

import (
	"net/url"
	"strings"
	"testing"
)

func TestUnescapeKeepsEscapesWholeAcrossPieces(t *testing.T) {
	for shift := range 4 {
		want := strings.Repeat(" ", shift) + strings.Repeat(`"`, 100_000)
		if got, err := unescape([]byte(url.QueryEscape(want))); err != nil || string(got) != want {
			t.Errorf("shifted by %d: got %d bytes and %v", shift, len(got), err)
		}
	}
}
