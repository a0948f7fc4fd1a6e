package simulation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"testing/synctest"
	"time"

	"github.com/auditlake/auditlake/internal/ledger/layout"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/schema"
)

// errUnavailable is what the S3 store returns once the SDK has given up on a 409, 500, 503 or time-out.
var errUnavailable = errors.New("the store did not answer")

// opIdle is no request: an actor waits with it for its turn to begin an operation.
const opIdle objstore.Op = "idle"

// request waits for the scheduler, first to take effect and then to be answered.
type request struct {
	from   *process
	op     objstore.Op
	key    string
	send   func() error
	signed time.Time
	// answer is nil once the sender has been told of a failure, while the request is still on its way.
	answer chan error
	// sent is true once result is the store's answer.
	sent   bool
	result error
	// notBefore is a step.
	notBefore int
}

func (r *request) String() string { return fmt.Sprintf("%s %s %s", r.from.name, r.op, r.key) }

func (r *request) writes() bool {
	return r.op == objstore.OpCreate || r.op == objstore.OpSwap || r.op == objstore.OpDelete
}

// submit is the [objstore.Interceptor] of a process.
func (p *process) submit(_ context.Context, op objstore.Op, key string, send func() error) error {
	answer := make(chan error, 1)
	r := &request{from: p, op: op, key: key, send: send, signed: p.clock.Now(), answer: answer}
	if r.writes() && !p.mayWrite(op, key) {
		p.store.locked(func() { p.store.object("its credentials do not allow: %s", r) })
	}
	p.mu.Lock()
	dead := p.dead
	if !dead {
		p.waiting = append(p.waiting, r)
	}
	p.mu.Unlock()
	if dead {
		return context.Canceled
	}
	return <-answer
}

func (p *process) mayWrite(op objstore.Op, key string) bool {
	if folder, _, _ := strings.Cut(key, "/"); folder == "policy.json" || folder == "history" || folder == "summaries" || folder == "aside" {
		op = objstore.OpDelete // only maintenance writes there
	}
	return slices.ContainsFunc(p.roles, func(r role) bool { return slices.Contains(r.may, op) })
}

// collected counts the batches that a writer has fetched from the inbox for another.
const collected = "collected"

// step lets one request move, once every goroutine is waiting for one.
func (w *world) step() {
	synctest.Wait()
	w.steps++
	w.passTime()
	for _, p := range w.processes {
		if p.skew == year && !p.dead && w.aheadForAWeek() {
			w.restart(p)
		}
	}
	slices.SortStableFunc(w.waiting, func(a, b *request) int {
		return cmp.Or(cmp.Compare(a.from.name, b.from.name), cmp.Compare(a.op, b.op), cmp.Compare(a.key, b.key))
	})
	ready := slices.DeleteFunc(slices.Clone(w.waiting), func(r *request) bool { return max(r.notBefore, r.from.frozenUntil) > w.steps })
	// A process keeps its turn for a while, or no long operation would ever finish undisturbed.
	if own := slices.DeleteFunc(slices.Clone(ready), func(r *request) bool { return r.from != w.running }); len(own) > 0 && !w.chance(w.switching) {
		ready = own
	}
	if len(ready) == 0 {
		return
	}
	r := ready[w.random.IntN(len(ready))]
	w.running = r.from
	befalls := w.outcomeOf(r)
	if r.op == objstore.OpGet && strings.HasPrefix(r.key, layout.InboxFolder) {
		w.tally[collected]++
	}
	if w.tally[befalls.name]++; w.trace != nil {
		w.trace("%5d %s %-14s %s", w.steps, w.clock.Now().Format(time.DateTime), befalls.name, r)
	}
	befalls.befall(w, r)
}

// outcome is something that can happen to a request.
type outcome struct {
	name   string
	befall func(*world, *request)
}

var (
	answered = outcome{"answered", func(w *world, r *request) { w.reply(r, r.land()) }}
	// The faults come in pairs: before the request takes effect, and after.
	faults = []outcome{
		{"refused", func(w *world, r *request) { w.reply(r, errUnavailable) }},
		{"answer lost", func(w *world, r *request) { _ = r.land(); w.reply(r, errUnavailable) }},
		{"stalled", (*world).stall},
		{"answer stalled", func(w *world, r *request) { _ = r.land(); w.stall(r) }},
		{"crashed before", func(w *world, r *request) { w.reply(r, errUnavailable); w.restart(r.from) }},
		{"crashed after", func(w *world, r *request) { _ = r.land(); w.restart(r.from) }},
		{"frozen before", (*world).freeze},
		{"frozen after", func(w *world, r *request) { _ = r.land(); w.freeze(r) }},
		// The SDK sends a request again when its answer is lost, so a write can be told that its own object exists.
		{"repeated", func(w *world, r *request) { _ = r.land(); r.sent, r.notBefore = false, w.steps+w.random.IntN(20) }},
		{"late", (*world).delay},
	}
)

func (w *world) outcomeOf(r *request) outcome {
	rate := w.faultRate
	if r.writes() {
		rate *= 4 // they are few, and they are where it matters
	}
	if r.op == opIdle || r.answer == nil || r.sent || !w.chance(rate) {
		return answered
	}
	return w.faults[w.random.IntN(len(w.faults))]
}

func (r *request) land() error {
	if !r.sent {
		r.sent, r.result = true, r.send()
	}
	return r.result
}

func (w *world) reply(r *request, result error) {
	w.waiting = slices.DeleteFunc(w.waiting, func(other *request) bool { return other == r })
	if r.answer != nil {
		r.answer <- result
	}
	synctest.Wait()
}

func (w *world) stall(r *request) { r.notBefore = w.steps + w.random.IntN(200) }

// delay tells the sender that its write failed, and lets it land later all the same.
func (w *world) delay(r *request) {
	if w.reply(r, errUnavailable); r.writes() {
		r.answer, w.waiting = nil, append(w.waiting, r)
		w.stall(r)
	}
}

// freeze stops a process for long enough that the others compact the log, wait out its grace and sweep it.
func (w *world) freeze(r *request) {
	if w.steps < w.thaw {
		w.stall(r)
		return
	}
	w.nextJump, w.thaw = w.steps+150, w.steps+400
	r.from.frozenUntil = w.thaw
}

func (w *world) passTime() {
	now := schema.MillisOf(w.clock.Now())
	toMidnight := time.Duration(now.Day().End()-now) * time.Millisecond
	switch {
	case w.steps == w.nextJump:
		w.clock.Advance(2*day + upTo(w.random, 2*day))
	case w.chance(w.jumpRate):
		jumps := []time.Duration{
			upTo(w.random, 20*time.Minute), upTo(w.random, 2*time.Hour), upTo(w.random, 2*day),
			toMidnight, toMidnight + upTo(w.random, 2*maxSkew), // where skewed clocks disagree on what has closed or expired
			w.retention - day + upTo(w.random, 5*day), upTo(w.random, 90*day),
		}
		w.clock.Advance(jumps[min(w.random.IntN(len(jumps)), w.random.IntN(len(jumps)+4))])
	default:
		w.clock.Advance(upTo(w.random, 200*time.Millisecond))
		return
	}
	if w.lifecycle {
		w.applyLifecycle()
	}
}

// applyLifecycle follows the rules of the Terraform module. S3 gets to each object when it likes, and not within minutes.
// No write stays on its way for longer than retention, as S3 refuses its signature.
func (w *world) applyLifecycle() {
	defer w.store.noteLapse()
	ages := map[string]time.Duration{"log": w.retention + 3*day}
	for _, family := range schema.Families {
		if family.Expires() {
			ages[string(family)], ages["open/"+string(family)] = w.retention, ages["log"]
		}
	}
	objects, _ := w.store.List(context.Background(), "", "", 0)
	for _, r := range w.waiting {
		if r.writes() && !r.sent && w.clock.Now().Sub(r.signed) > w.retention {
			r.sent, r.result = true, errUnavailable
		}
	}
	for _, object := range objects {
		folder, _, _ := strings.Cut(path.Dir(object.Key), "/dt=")
		due := schema.MillisOf(object.Modified.Add(ages[folder])).Day().End().Add(time.Hour)
		if ages[folder] == 0 || due >= schema.MillisOf(w.clock.Now()) || w.chance(0.2) {
			continue
		}
		if _ = w.store.Delete(context.Background(), object.Key); w.trace != nil {
			w.trace("lifecycle removed %s", object.Key)
		}
	}
}
