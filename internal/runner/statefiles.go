package runner

import (
	"archive/zip"
	"context"
	"errors"
	"io"
	"path"
	"slices"

	"github.com/atoll/atoll/fsm"
)

// maxStateFiles keeps an outcome within the size of a log entry, whatever the files' paths.
const maxStateFiles = 20

// packStateFiles keeps every state file, but puts those beyond the limit into one
// zip archive. State that a backend has refused comes first, since it is the most urgent.
func (a *attempt) packStateFiles(ctx context.Context, files []fsm.StateFile) ([]fsm.StateFile, error) {
	if len(files) <= maxStateFiles {
		return files, nil
	}
	isRefused := func(f fsm.StateFile) bool { return path.Base(f.Path) == "errored.tfstate" }
	files = slices.Concat(
		slices.DeleteFunc(slices.Clone(files), func(f fsm.StateFile) bool { return !isRefused(f) }),
		slices.DeleteFunc(slices.Clone(files), isRefused))
	id, err := a.storeText(ctx, func(w io.Writer) error {
		archive := zip.NewWriter(w)
		for _, f := range files[maxStateFiles-1:] {
			member, err := archive.Create(f.Path)
			if err != nil {
				return err
			}
			content, err := a.runner.store.Blobs().Open(ctx, f.Blob)
			if err != nil {
				return err
			}
			_, err = io.Copy(member, content)
			if err := errors.Join(err, content.Close()); err != nil {
				return err
			}
		}
		return archive.Close()
	})
	if err != nil {
		return files[:maxStateFiles], err
	}
	return append(files[:maxStateFiles-1], fsm.StateFile{Path: "more-state-files.zip", Blob: id}), nil
}
