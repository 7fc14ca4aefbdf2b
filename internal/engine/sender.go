package engine

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/store"
)

const (
	// sendBatch is how many updates are on their way at once. It is small beside
	// the calls that a store can queue, so live calls are not held up.
	sendBatch = 128
	// sendPause is the pause between two rounds of the sender.
	sendPause = 100 * time.Millisecond
	// A flush ends after flushTimeout, or once nothing has been applied for flushIdle.
	flushTimeout = 5 * time.Second
	flushIdle    = 600 * time.Millisecond
)

// sendBacklog sends what is queued and reports to the monitor, until there is
// nothing left or the backlog is closed.
func (f *fallback) sendBacklog(done chan<- struct{}) {
	defer close(done)
	for {
		f.sendQueue(&f.backlog.corrections, f.sendCorrection)
		f.sendQueue(&f.backlog.admissions, f.sendAdmission)
		f.reportProgress()

		f.mu.Lock()
		finished := f.backlog.closed || (f.backlog.isIdleLocked() && f.monitor.waiting == 0)
		if finished {
			f.backlog.senderDone = nil
		}
		f.mu.Unlock()
		if finished {
			return
		}
		time.Sleep(sendPause)
	}
}

// sendQueue goes once through a queue. It stops early when the store answers
// none of a batch.
func (f *fallback) sendQueue(queue *[]*update, send func(*update) (answered bool)) {
	f.mu.Lock()
	length := len(*queue)
	f.mu.Unlock()

	for ; length > 0; length -= sendBatch {
		var anyAnswered atomic.Bool
		var calls sync.WaitGroup
		for _, u := range f.takeBatch(queue, min(length, sendBatch)) {
			calls.Go(func() {
				if send(u) {
					anyAnswered.Store(true)
				}
			})
		}
		calls.Wait()
		if !anyAnswered.Load() {
			return
		}
		f.answeredBatches.Add(1)
	}
}

// takeBatch takes up to n updates off the front of a queue.
func (f *fallback) takeBatch(queue *[]*update, n int) []*update {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.backlog.closed {
		return nil
	}
	batch := make([]*update, min(n, len(*queue)))
	copy(batch, *queue)
	clear((*queue)[:len(batch)])
	*queue = (*queue)[len(batch):]
	if len(*queue) == 0 {
		*queue = nil
	}
	return batch
}

func (f *fallback) sendCorrection(u *update) (answered bool) {
	f.mu.Lock()
	cost := f.backlog.owedLocked(u)
	if cost == 0 {
		f.backlog.abandonLocked(u)
		f.mu.Unlock()
		return true
	}
	f.backlog.dequeueLocked(u)
	entry := store.Entry{Limit: u.limit, Key: u.account.id.key, Cost: cost, At: u.ticket}
	f.mu.Unlock()
	return f.sendEntry(store.Adjust, u, entry)
}

// sendAdmission charges as much of what was admitted as its limit has room for.
// It uses Take, which never makes debt, even when several instances recover at
// once. Usage that was reported after the fact follows, since it may make debt.
func (f *fallback) sendAdmission(u *update) (answered bool) {
	f.mu.Lock()
	limit, key := u.limit, u.account.id.key
	f.mu.Unlock()
	peek := []store.Entry{{Limit: limit, Key: key}}
	err := f.remote.Apply(context.Background(), store.Peek, store.NoDeadline, peek)
	answered = err == nil

	f.mu.Lock()
	owed := f.backlog.owedLocked(u)
	limitWasRaised := u.limit != limit
	if owed > 0 && (!answered || limitWasRaised) {
		f.backlog.admissions = append(f.backlog.admissions, u)
		f.mu.Unlock()
		return answered
	}
	if answered {
		f.remember(&peek[0])
	}
	usage := f.backlog.splitOffUsageLocked(u)
	var used int64
	if usage != nil {
		used = usage.cost
	}
	cost := f.backlog.dequeueWhatFitsLocked(u, owed-used, peek[0].Remaining)
	f.mu.Unlock()

	if cost > 0 {
		answered = f.sendEntry(store.Take, u, store.Entry{Limit: limit, Key: key, Cost: cost, Need: cost})
	}
	if usage != nil {
		answered = f.sendEntry(store.Adjust, usage, store.Entry{Limit: limit, Key: key, Cost: used})
	}
	return answered
}

// dequeueWhatFitsLocked returns how much of a queued admission is to be sent.
// If that is nothing, it ends the admission.
func (b *backlog) dequeueWhatFitsLocked(u *update, owed, room int64) int64 {
	cost := min(owed, room)
	u.wasCut = cost < owed
	if cost > 0 {
		b.dequeueLocked(u)
		u.account.unconfirmed += u.cost
		return cost
	}
	if u.wasCut {
		b.countCutLocked(u)
	}
	b.abandonLocked(u)
	return 0
}

// sendEntry makes the call for an unconfirmed update, and resolves it.
func (f *fallback) sendEntry(op store.Op, u *update, entry store.Entry) (answered bool) {
	entries := []store.Entry{entry}
	err := f.remote.Apply(context.Background(), op, store.NoDeadline, entries)
	if err != nil {
		f.resolveWhenKnown(op, []*update{u}, err)
		return false
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.resolveEntryLocked(op, u, store.Ran, &entries[0])
	return true
}

// reportProgress tells the monitor what has happened since it was last told.
// Only the sender calls it, or close once the sender has ended.
func (f *fallback) reportProgress() {
	f.mu.Lock()
	progress := f.backlog.progress
	progress.Waiting = f.backlog.waitingLocked()
	f.backlog.progress = BacklogProgress{}
	f.mu.Unlock()
	f.monitor.backlogChanged(progress)
}

// close sends what it can of the backlog, and counts the rest as lost.
func (f *fallback) close() {
	f.flush()

	f.mu.Lock()
	f.backlog.closed = true
	senderDone := f.backlog.senderDone
	f.mu.Unlock()
	if senderDone != nil {
		<-senderDone
	}

	f.mu.Lock()
	for _, u := range append(f.backlog.corrections, f.backlog.admissions...) {
		if f.backlog.owedLocked(u) != 0 {
			f.backlog.progress.Dropped++
		}
		f.backlog.abandonLocked(u)
	}
	f.backlog.corrections = nil
	f.backlog.admissions = nil
	f.backlog.progress.Doubtful += int(f.backlog.open.Load())
	f.mu.Unlock()

	f.reportProgress()
	f.monitor.close()
}

// flush waits while the sender is emptying the backlog.
func (f *fallback) flush() {
	began := time.Now()
	lastAnswer := began
	batches := f.answeredBatches.Load()
	for !f.backlog.isEmpty() && time.Since(began) < flushTimeout && time.Since(lastAnswer) < flushIdle {
		time.Sleep(10 * time.Millisecond)
		if now := f.answeredBatches.Load(); now != batches {
			batches = now
			lastAnswer = time.Now()
		}
	}
}
