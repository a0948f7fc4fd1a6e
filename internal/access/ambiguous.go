package access

import (
	"fmt"
	"slices"
)

// AmbiguousError refuses an id that several origins have, since it means something else in each.
type AmbiguousError struct{ Origins []string }

func (e *AmbiguousError) Error() string {
	const mostNamed = 20
	names, flags := fmt.Sprintf("%q", e.Origins[:min(len(e.Origins), mostNamed)]), "--origin"
	if len(e.Origins) > mostNamed {
		names += fmt.Sprintf(" and %d more", len(e.Origins)-mostNamed)
	}
	if slices.Contains(e.Origins, "") {
		flags += " (--no-origin for the empty one)"
	}
	return fmt.Sprintf("several origins have that id (%s): choose with auditlake's %s, or read with a token that is bound to one", names, flags)
}
