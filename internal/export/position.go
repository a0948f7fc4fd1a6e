package export

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/go-json-experiment/json"
)

type position struct {
	Sequence *int64 `json:"sequence"`
}

// readPosition returns the sequence in a position file, or zero if there is no such file yet.
func readPosition(path string) (int64, error) {
	data, err := os.ReadFile(path) //nolint:gosec // the user names the file
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	var p position
	if json.Unmarshal(data, &p, json.RejectUnknownMembers(true)) != nil || p.Sequence == nil || *p.Sequence < 0 {
		return 0, fmt.Errorf(`%s is no position file, which holds only {"sequence":N}`, path)
	}
	return *p.Sequence, nil
}

// writePosition replaces the file in one step. A crash may bring the old one back, which only repeats events.
func writePosition(path string, sequence int64) error {
	file, err := os.Create(path + ".new") //nolint:gosec // the user names the file
	if err != nil {
		return fmt.Errorf("save the position: %w", err)
	}
	_, err = fmt.Fprintf(file, "{\"sequence\":%d}\n", sequence)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return fmt.Errorf("save the position: %w", err)
	}
	return os.Rename(file.Name(), path)
}
