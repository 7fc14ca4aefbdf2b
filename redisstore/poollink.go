package redisstore

import (
	"context"

	"github.com/redis/go-redis/v9"
)

// pooledBatches is how many of a client's connections one server's batches may use.
const pooledBatches = 8

// A poolLink sends each batch through the go-redis client, on a connection of its
// pool. It serves a client given to New, whose hooks and credentials must apply,
// and calls that a Cluster redirects. The client opens connections as it needs
// them, so unlike a pipelineLink it may spend a call's time on that.
type poolLink struct{ *remote }

func (l *poolLink) maxInFlight() int              { return pooledBatches }
func (l *poolLink) connected() bool               { return true }
func (l *poolLink) connect(context.Context) error { return nil }
func (l *poolLink) disconnect()                   {}

func (l *poolLink) send(runs []*run, done func()) {
	started := l.spawn(func() {
		l.execute(runs)
		done()
	})
	if !started {
		for _, run := range runs {
			run.err = errClosed
		}
		done()
	}
}

// sentOnce is a command that go-redis does not send again when the connection
// fails: the script may have run, and would charge twice.
type sentOnce struct{ *redis.SliceCmd }

func (sentOnce) NoRetry() bool { return true }

func (l *poolLink) execute(runs []*run) {
	ctx, cancel := context.WithTimeout(l.running, l.lateAnswerTimeout())
	defer cancel()
	commands := make([]sentOnce, len(runs))
	for i, run := range runs {
		commands[i] = sentOnce{redis.NewSliceCmd(ctx, argumentsOf(run)...)}
	}
	// Each command keeps its own error.
	if len(commands) == 1 {
		_ = l.client.Process(ctx, commands[0])
	} else {
		pipeline := l.client.Pipeline()
		for _, command := range commands {
			_ = pipeline.Process(ctx, command)
		}
		_, _ = pipeline.Exec(ctx)
	}
	for i, run := range runs {
		run.reply, run.err = commands[i].Result()
	}
}

func argumentsOf(run *run) []any {
	name, script := run.command()
	arguments := make([]any, 0, 3+len(run.input.Keys)+len(run.input.Args))
	arguments = append(arguments, name, script, run.declaredKeys())
	for _, key := range run.input.Keys {
		arguments = append(arguments, key)
	}
	for _, arg := range run.input.Args {
		arguments = append(arguments, arg)
	}
	return arguments
}
