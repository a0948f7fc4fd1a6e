package ledger

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"sync"

	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/schema"
)

// Fault is something wrong with a ledger, and the object that shows it.
type Fault struct {
	Key     string `json:"key"`
	Problem string `json:"problem"`
}

// inventory reads a ledger from its objects, trusting no checkpoint. Verification and repair both start with it.
type inventory struct {
	*Ledger
	keys map[role][]string
	// links holds the chain as history and the log tell it.
	links map[int64]sourcedLink
	// newest is the last commit that can be read, from the log or else from a checkpoint.
	newest *entry

	mu     sync.Mutex
	faults []Fault
	faulty map[string]bool
}

type sourcedLink struct {
	Link
	hash Hash
	key  string
}

// fault keeps the first problem of each object.
func (s *inventory) fault(key, problem string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.faulty[key] {
		s.faulty[key], s.faults = true, append(s.faults, Fault{key, problem})
	}
}

// note records damage as a fault, and passes any other error on. An object of a newer format is not damaged.
func (s *inventory) note(err error) error {
	if !isMendable(err) {
		return err
	}
	damage, _ := errors.AsType[*DamageError](err)
	s.fault(damage.Key, damage.Cause.Error())
	return nil
}

// noteUnlessSwept is note for an object that was listed, and that maintenance may have removed since.
func (s *inventory) noteUnlessSwept(err error) error {
	if errors.Is(err, errMissing) {
		return nil
	}
	return s.note(err)
}

func (l *Ledger) newInventory(ctx context.Context, without []string) (*inventory, error) {
	objects, err := l.store.List(ctx, "", "", 0)
	s := &inventory{Ledger: l, keys: map[role][]string{}, links: map[int64]sourcedLink{}, faulty: map[string]bool{}}
	for _, object := range objects {
		if !slices.Contains(without, object.Key) && !isLitter(object) {
			role := parseKey(object.Key).role
			s.keys[role] = append(s.keys[role], object.Key)
		}
	}
	return s, err
}

// litter matches what a crash, a desktop or an S3 tool leaves in a store, which no reader takes for data: hidden names
// at its root, scratch files among them, markers of folders, and the files in which desktops keep icons and attributes.
var litter = regexp.MustCompile(`^\.|/$|_\$folder\$$|(^|/)(\._[^/]*|\.DS_Store|\.directory|Icon\r|(?i:thumbs\.db|ehthumbs\.db|desktop\.ini))$`)

func isLitter(object objstore.Object) bool { return object.Key == "" || litter.MatchString(object.Key) }

// readChain reads history, the log and the checkpoints, and passes each commit of the log to visit.
func (s *inventory) readChain(ctx context.Context, visit func(*entry)) error {
	for _, key := range s.keys[linksRole] {
		links, err := s.readHistory(ctx, key)
		if err := s.note(err); err != nil {
			return err
		}
		for _, link := range links {
			s.addLink(link, key)
		}
	}
	if err := s.eachEntry(ctx, s.keys[logRole], func(e *entry, _ []byte, err error) error {
		if err == nil && s.addLink(e.Link, logKey(e.Link.Number)) {
			s.newest = e
			visit(e)
		}
		return s.note(err)
	}); err != nil {
		return err
	}
	for _, key := range s.keys[checkpointRole] {
		if err := s.noteUnlessSwept(s.addCheckpoint(ctx, key)); err != nil {
			return err
		}
	}
	return nil
}

func (s *inventory) addLink(link Link, key string) bool {
	hash := hashOf(link)
	if known, ok := s.links[link.Number]; ok && known.hash != hash {
		s.fault(key, "it is not the commit that "+known.key+" records")
		return false
	}
	s.links[link.Number] = sourcedLink{link, hash, key}
	return true
}

// addCheckpoint believes a checkpoint if it is a commit of the chain, or so old that lifecycle rules may have removed that commit.
func (s *inventory) addCheckpoint(ctx context.Context, key string) error {
	data, err := s.get(ctx, key)
	if err != nil {
		return err
	}
	v, err := s.decodeCheckpoint(parseKey(key).number, data)
	if err != nil {
		return err
	}
	link, known := s.links[v.Number]
	next, followed := s.links[v.Number+1]
	ahead := s.newest != nil && v.Number > s.newest.Link.Number
	switch {
	case !bytes.Equal(data, v.encodeCheckpoint()):
		return damaged(key, errEdited)
	case known && link.hash != v.hash, !known && followed && next.Prev != v.hash:
		return damaged(key, errors.New("it is forged: the log has another commit of that number"))
	case !known && ahead && !v.outlived(max(v.At, s.newest.Link.At)):
		s.fault(logKey(v.Number), "it is missing, unless the checkpoint of that number is forged")
		return damaged(key, errors.New("it is forged, unless its commit is missing from the log"))
	case !known && !v.outlived(v.At):
		s.fault(logKey(v.Number), errMissing.Error())
	}
	if !known {
		s.links[v.Number] = sourcedLink{v.Link, v.hash, key}
	}
	if s.newest == nil || v.Number > s.newest.Link.Number {
		s.newest = &entry{Link: v.Link, State: v.State}
	}
	return nil
}

func (s *inventory) numbers() []int64 { return slices.Sorted(maps.Keys(s.links)) }

// provable is a group, and the commit that recorded it.
type provable struct {
	Group
	commit int64
}

// groups returns each partition's groups in the order of their sequences.
func (s *inventory) groups() map[Partition][]provable {
	groups := map[Partition][]provable{}
	for _, number := range s.numbers() {
		for _, group := range s.links[number].Groups {
			groups[group.Partition] = append(groups[group.Partition], provable{group, number})
		}
	}
	return groups
}

// losses returns the commit that recorded each loss. Only a later one counts: no hash vouches for those before a hole.
func (s *inventory) losses() map[Loss]int64 {
	losses := map[Loss]int64{}
	for _, number := range slices.Backward(s.numbers()) {
		for _, loss := range s.links[number].Lost {
			if loss.Commit < number {
				losses[loss] = number
			}
		}
	}
	return losses
}

// expirableBefore returns the day before which the retentions that were recorded up to a commit have let records go.
func (s *inventory) expirableBefore(commit int64) (day schema.Day) {
	now := s.now()
	for number, link := range s.links {
		if number <= commit {
			retention := link.retention()
			if previous, known := s.links[number-1]; known { // a commit that lengthens it closes days under the old one
				retention = min(retention, previous.retention())
			}
			day = max(day, min(link.At, now.Add(clockSpread)).Add(-retention).Day())
		}
	}
	return day
}

// closedUpTo returns the days that a view has closed and that the retentions recorded up to a commit could have let go.
func (s *inventory) closedUpTo(v *View, commit int64) Days {
	return v.closedDays().with(dayRun{0, v.ExpiredBefore - 1}).before(s.expirableBefore(commit))
}

// holes calls visit for each link whose predecessor is neither there nor expired, with the first number that is missing before it.
func (s *inventory) holes(v *View, visit func(first int64, next Link)) {
	var previous int64
	for _, number := range s.numbers() {
		// Lifecycle rules may have removed commits under a retention that has been lengthened since.
		link := s.links[number].Link
		if number != previous+1 && (link.PrevAt == 0 || !v.outlived(link.PrevAt) && link.PrevAt.Add(MaxFuture).Day() >= v.LapsedBefore) {
			visit(previous+1, link)
		}
		previous = number
	}
}

// rowProof stands for a stored row, or an erased one.
type rowProof struct {
	sequence int64
	hash     Hash
	// key names the object that holds the row or its tombstone.
	key    string
	erased bool
	// claimed says that a commit has recorded the row's sequence.
	claimed bool
}

// tombstones holds the proofs of erased rows, by the partition that the rows were in.
type tombstones map[Partition][]rowProof

// add takes in a row of the erased family. It reports whether that stands for a record which can be erased at all.
func (t tombstones) add(r *schema.Record, key string) bool {
	family := slices.Index(auditFamilies, schema.Family(r.Subject))
	proof := rowProof{sequence: r.ErasedSequence, key: key, erased: true}
	if family < 0 || proof.hash.UnmarshalText([]byte(r.ErasedHash)) != nil {
		return false
	}
	partition := Partition{auditFamilies[family], r.OccurredAt.Day()}
	t[partition] = append(t[partition], proof)
	return true
}

// within returns the proofs, sorted by sequence, that lie in a group's range, and whether they are exactly its rows.
func (g *Group) within(proofs []rowProof) (rows []rowProof, whole bool) {
	find := func(sequence int64) int {
		i, _ := slices.BinarySearchFunc(proofs, sequence, func(p rowProof, s int64) int { return int(p.sequence - s) })
		return i
	}
	rows = proofs[find(g.First):max(find(g.First), find(g.Last+1))]
	hashes := make([]Hash, len(rows))
	for i, row := range rows {
		hashes[i] = row.hash
	}
	return rows, chainOf(hashes) == g.Hash
}

func sortProofs(proofs []rowProof) []rowProof {
	slices.SortStableFunc(proofs, func(a, b rowProof) int { return int(a.sequence - b.sequence) })
	return proofs
}
