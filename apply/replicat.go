package apply

import (
	"context"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/trailgate/trailgate/apply/internal/route"
	"github.com/trailgate/trailgate/internal/change"
	"github.com/trailgate/trailgate/internal/expr"
	"github.com/trailgate/trailgate/internal/fault"
	"github.com/trailgate/trailgate/internal/mapping"
	"github.com/trailgate/trailgate/internal/names"
	"github.com/trailgate/trailgate/internal/params"
	"github.com/trailgate/trailgate/internal/stats"
)

const (
	// releasePause keeps a busy Replicat from writing to the site's log for every commit.
	releasePause = 20 * time.Millisecond
	// finishTimeout is how long a stop waits for a commit or release that is under way.
	finishTimeout = 5 * time.Second
)

// Trail is all that a Replicat needs from a trail.
type Trail interface {
	// Read returns a stored block or, if the trail does not reach it yet, a channel that
	// closes when it is worth asking again. The trail always ends between transactions.
	Read(ctx context.Context, number uint64) ([]byte, <-chan struct{}, error)
	// Release says that the target has committed all before the point.
	Release(ctx context.Context, point change.TrailPoint) error
}

// Config is one run of a Replicat.
type Config struct {
	// Target has been claimed, and its checkpoint is From. Survey is what its Check found.
	Target Target
	Survey
	From change.TrailPoint
	// Crew may be nil for a group that has never had workers.
	Crew  *Crew
	Trail Trail
	Maps  *params.Selection
	Batch params.Batch
	Stats *stats.Board
	Log   *slog.Logger

	// Group keys the discards. Discards may be nil.
	Group       change.ID
	Discards    mapping.DiscardFile
	Applying    params.Applying
	DDL         params.DDL
	Environment expr.Environment
	Collisions  []params.CollisionSwitch
	// Loops has its SETTAG and EXCLUDETAG, and User is its login.
	Loops params.Loops
	User  string
	// Threshold passes over the transactions below it. If From is at Skip, the transaction there is discarded.
	Threshold change.Threshold
	Skip      *change.Position
	// Excused are the source tables whose changes are passed over on the way to their load.
	Excused []Excuse
	// Shared, if set, returns why a load may not empty a target table: because another source or Replicat fills it too.
	Shared func(target names.Table) error
	// End, if not 0, is the latest commit time to apply.
	End int64
	// Until, if set, has Run return Reached at the first place between source transactions that is at or after it, and after all that workers have applied. That may be From.
	Until *change.Position
	// Ready, if set, is called once the rules' queries have proved fit to run.
	Ready func() error
	// Stopping is called before the commit after which End or an event stops the group. Run then returns fault.ErrEnded.
	Stopping func(ctx context.Context, reason string) error
}

// Excuse is some tables, with their partitions, for which a load is announced at Until.
type Excuse struct {
	Tables []names.Table
	Until  change.Position
}

func (cfg *Config) routing() route.Options {
	return route.Options{Setting: mapping.NewSetting(cfg.Environment, cfg.Log), Rules: cfg.Rules, Applying: cfg.Applying, Collisions: cfg.Collisions}
}

type replicat struct {
	*executor
	routing   route.Options
	fellBack  time.Time         // when that was last reported
	at        change.TrailPoint // the target's checkpoint
	stall     stall
	committed chan change.TrailPoint // holds the latest checkpoint that is not released yet
	// withheld says that at is yet to be released. Whoever waits for a schema change waits for AUTOCDR's triggers to follow it too.
	withheld bool
}

// Run applies the trail until ctx ends or something fails. Before it fails on
// a transaction, it commits all earlier ones, so the checkpoint names the guilty one.
func Run(ctx context.Context, cfg Config) error {
	e, err := newExecutor(ctx, &cfg)
	if err == nil {
		err = e.peers.enrol(ctx)
	}
	if err == nil && cfg.Ready != nil {
		err = cfg.Ready()
	}
	if ahead := cfg.Crew.Ahead(cfg.From); cfg.Until != nil && cfg.Until.Less(ahead.Position) {
		cfg.Until = &ahead.Position
	}
	if err == nil {
		err = cfg.reachedAlready(ctx)
	}
	if err != nil {
		return err
	}
	r := &replicat{executor: e, routing: cfg.routing(), at: cfg.From, committed: make(chan change.TrailPoint, 1)}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(r.committed)
		defer r.release()
		return r.narrow(ctx)
	})
	group.Go(func() error {
		for point := range r.committed {
			if err := finish(ctx, func(ctx context.Context) error { return r.Trail.Release(ctx, point) }); err != nil {
				return err
			}
			select {
			case <-time.After(releasePause):
			case <-ctx.Done():
			}
		}
		return nil
	})
	err = group.Wait()
	if ahead := r.Crew.Ahead(r.at); ahead != r.at {
		r.Log.Warn("workers have applied some transactions beyond the checkpoint, which only this Replicat knows to pass over; let it get past them before another takes over from it",
			"checkpoint", r.at.Position, "up to", ahead.Position)
	}
	return err
}

// finish runs a step that a stop should not cut short unless it hangs.
func finish(ctx context.Context, step func(context.Context) error) error {
	patient, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(finishTimeout, cancel) })()
	return step(patient)
}

// pass applies from the checkpoint on. Reading and planning the next chunk overlap the execution of this one.
func (r *replicat) pass(ctx context.Context, p pace) error {
	if r.peers.unsettled {
		if err := r.peers.install(ctx); err != nil {
			return err
		}
	}
	r.release()
	for table, side := range r.peers.sides {
		r.drafter.expect(table, versioning{side, r.peers.site}, r.wary[table] == 0)
	}
	b := newBatcher(r.Config, r.routing, &r.drafter, r.at, p)
	if err := b.loads.open(ctx, r.executor, r.at.Position); err != nil {
		return err
	}
	reading, stop := context.WithCancel(ctx)
	var readErr error
	go func() {
		defer close(b.chunks)
		readErr = b.run(reading)
	}()
	defer func() {
		stop()
		for range b.chunks {
		}
	}()
	for {
		var upkeep <-chan time.Time
		if !r.open {
			upkeep = r.peers.nextUpkeep()
		}
		c, due := b.next(upkeep)
		if due {
			if err := r.peers.tend(ctx, r.at); err != nil {
				return err
			}
			continue
		} else if c == nil {
			return readErr
		}
		if err := r.executeTimed(ctx, c, r.at); err != nil {
			return err
		}
		if c.done != nil {
			close(c.done)
		}
		if c.end == nil {
			continue
		}
		r.at, r.withheld = *c.end, !c.split
		reached := !c.split && r.reaches(r.at.Position)
		if r.peers.unsettled && c.stop == "" && !reached {
			return errUnsettled
		}
		if r.release(); c.stop != "" {
			return fault.ErrEnded
		} else if reached {
			return &Reached{Point: r.at}
		}
	}
}

func (r *replicat) release() {
	if !r.withheld {
		return
	}
	select {
	case <-r.committed:
	default:
	}
	r.withheld = false
	r.committed <- r.at
}
