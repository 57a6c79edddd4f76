package otelkit

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/oncekit/oncekit/kit"
)

// statsTimeout keeps a database that hangs from holding up the program's other metrics.
const statsTimeout = 5 * time.Second

// gauges reads the operators' stats whenever metrics are collected. It sums over the
// accounts, of which there may be too many to be a label.
type gauges struct {
	backlog, failing, parked, inDoubt metric.Int64ObservableGauge
	age                               metric.Float64ObservableGauge

	mu sync.Mutex
	// running counts the calls of Run and RunOnce that are under way.
	running map[kit.Operator]int
	// stopped has the last operator of each name to stop. It is read once more, since
	// a RunOnce is usually over before a collection comes.
	stopped map[string]kit.Operator
}

func newGauges(meter metric.Meter) *gauges {
	count := func(name, description string) metric.Int64ObservableGauge {
		return reported(meter.Int64ObservableGauge(name, metric.WithUnit("{message}"), metric.WithDescription(description)))
	}
	g := &gauges{
		backlog: count("oncekit.backlog", "Events or writes that are neither finished nor parked."),
		failing: count("oncekit.failing", "Those of the backlog that have failed, and will be tried again."),
		parked:  count("oncekit.parked", "Events or writes that wait for a person."),
		inDoubt: count("oncekit.in_doubt", "Those of the parked that may have had their effect."),
		age: reported(meter.Float64ObservableGauge("oncekit.backlog.age", metric.WithUnit("s"),
			metric.WithDescription("The age of the oldest in the backlog."))),
		running: map[kit.Operator]int{},
		stopped: map[string]kit.Operator{},
	}
	reported(meter.RegisterCallback(g.collect, g.backlog, g.failing, g.parked, g.inDoubt, g.age))
	return g
}

func (g *gauges) Watch(op kit.Operator) (stop func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.running[op]++
	return sync.OnceFunc(func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.running[op]--
		if g.running[op] == 0 {
			delete(g.running, op)
			g.stopped[op.Name()] = op
		}
	})
}

// take returns the operators to read, by name. A running one stands in for one that stopped.
func (g *gauges) take() (running map[string][]kit.Operator, stopped map[string]kit.Operator) {
	g.mu.Lock()
	defer g.mu.Unlock()
	running, stopped = map[string][]kit.Operator{}, maps.Clone(g.stopped)
	clear(g.stopped)
	for op := range g.running {
		running[op.Name()] = append(running[op.Name()], op)
		delete(stopped, op.Name())
	}
	return running, stopped
}

// collect returns no error, because one would make the SDK drop the whole export.
func (g *gauges) collect(ctx context.Context, o metric.Observer) error {
	ctx, cancel := context.WithTimeout(ctx, statsTimeout)
	defer cancel()
	running, stopped := g.take()
	for name, operators := range running {
		if err := g.observe(ctx, o, name, operators...); err != nil {
			otel.Handle(fmt.Errorf("otelkit: read the stats of the %s: %w", name, err))
		}
	}
	for name, op := range stopped {
		_ = g.observe(ctx, o, name, op) // Its database may rightly be closed by now.
	}
	return nil
}

// observe reports nothing if any operator fails: a gap is honest, and a low sum is not.
func (g *gauges) observe(ctx context.Context, o metric.Observer, name string, operators ...kit.Operator) error {
	var sum kit.Stats
	for _, op := range operators {
		accounts, err := op.Stats(ctx)
		if err != nil {
			return err
		}
		for _, s := range accounts {
			sum.Pending += s.Pending
			sum.Failing += s.Failing
			sum.Parked += s.Parked
			sum.InDoubt += s.InDoubt
			sum.OldestPending = max(sum.OldestPending, s.OldestPending)
		}
	}
	destination := metric.WithAttributes(semconv.MessagingDestinationName(strings.ReplaceAll(name, " ", ".")))
	o.ObserveInt64(g.backlog, sum.Pending, destination)
	o.ObserveInt64(g.failing, sum.Failing, destination)
	o.ObserveInt64(g.parked, sum.Parked, destination)
	o.ObserveInt64(g.inDoubt, sum.InDoubt, destination)
	o.ObserveFloat64(g.age, sum.OldestPending.Seconds(), destination)
	return nil
}
