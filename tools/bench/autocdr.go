package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/trailgate/trailgate/internal/pgtest"
	"github.com/trailgate/trailgate/tools/internal/rig"
)

const (
	// pgbench runs in short turns on each database, so that both meet the same moods of the machine.
	clientTurns        = 5
	clientTransactions = 1500
)

// applications are ways to run pgbench: as it comes, and with as little as can be beside the triggers.
var applications = [...]struct {
	name, options string
	flags         []string
}{
	{"as it comes", "", nil},
	{"prepared and not waiting for the disk", "-c synchronous_commit=off", []string{"--protocol=prepared"}},
}

var bothWays = []string{"--bidirectional", "--delta", "pgbench_accounts.abalance,pgbench_tellers.tbalance,pgbench_branches.bbalance"}

// autoCDR has a sync in both directions, with every balance a delta, beside one in one direction.
func (b *bench) autoCDR(ctx context.Context) error {
	var costs [len(applications)][]float64
	var shares []float64
	var outcomes [2][]outcome
	for round := range b.rounds {
		var pair [2]pipeline
		var err error
		if pair[0], err = b.newPipeline(ctx, tpcb); err == nil {
			pair[1], err = b.newPipeline(ctx, tpcb, bothWays...)
		}
		for i := 0; err == nil && i < len(applications); i++ {
			var took [2]time.Duration
			for turn := 0; err == nil && turn < 2*clientTurns; turn++ {
				err = runClients(ctx, pair[turn%2].from, applications[i].options, applications[i].flags, &took[turn%2])
			}
			costs[i] = append(costs[i], 100*(1-float64(took[0])/float64(took[1])))
		}
		for turn := 0; err == nil && turn < 2; turn++ {
			i := (round + turn) % 2
			var o outcome
			o, err = pair[i].drainBacklog(ctx, tpcb)
			outcomes[i] = append(outcomes[i], o)
		}
		if err != nil {
			return err
		}
		shares = append(shares, 100*float64(outcomes[0][round].took)/float64(outcomes[1][round].took))
		if err := errors.Join(pair[0].close(ctx), pair[1].close(ctx)); err != nil {
			return err
		}
	}
	for i, a := range applications {
		fmt.Printf("autocdr: its triggers take %.0f%% off the rate of pgbench, %s (rounds: %.0f)\n", median(costs[i]), a.name, costs[i])
	}
	fmt.Printf("autocdr: %.0f%% of the one-way rate on tpcb, from log to target (rounds: %.0f); rows equal\n", median(shares), shares)
	for i, name := range []string{"one way", "both ways"} {
		o := medianOutcome(outcomes[i])
		fmt.Printf("  %s: %.2f s; CPU s: source %.1f, target %.1f, own %.1f; peak %d MiB; %.1f trail bytes a row\n", name, o.took.Seconds(),
			o.sourceCPU.Seconds(), o.targetCPU.Seconds(), o.own.Seconds(), o.peak>>20, float64(o.trailBytes)/float64(tpcb.transactions*tpcb.rowsEach))
	}
	return b.applyRates(ctx)
}

// applyRates has each Replicat find the backlog in its trail. With AUTOCDR, that is timed with the way back stopped, and with it running.
func (b *bench) applyRates(ctx context.Context) error {
	ways := []struct {
		name         string
		flags, first []string
	}{{"one way", nil, nil}, {"alone", bothWays, nil}, {"while the way back runs", bothWays, []string{"start er back*", "wait backrep"}}}
	times, shares := make([][]time.Duration, len(ways)), make([][]float64, len(ways))
	for round := range b.rounds {
		for turn := range ways {
			i := (round + turn) % len(ways)
			p, err := b.newPipeline(ctx, tpcb, ways[i].flags...)
			if err != nil {
				return err
			}
			took, err := p.applyBacklog(ctx, tpcb, ways[i].first)
			if times[i] = append(times[i], took); err != nil {
				return err
			}
			if err := p.close(ctx); err != nil {
				return err
			}
		}
		for i := range ways {
			shares[i] = append(shares[i], 100*float64(times[0][round])/float64(times[i][round]))
		}
	}
	for i := 1; i < len(ways); i++ {
		fmt.Printf("autocdr: its Replicat applies tpcb at %.0f%% of the one-way rate, %s (rounds: %.0f); %.2f s beside %.2f s; rows equal\n",
			median(shares[i]), ways[i].name, shares[i], median(times[i]).Seconds(), median(times[0]).Seconds())
	}
	fmt.Println()
	return nil
}

// applyBacklog has a server take over the sync's groups. It captures a backlog, runs some commands first, and then times the Replicat from its start until it has applied that.
func (p pipeline) applyBacklog(ctx context.Context, w workload, first []string) (took time.Duration, err error) {
	port, err := pgtest.FreePort()
	n := &rig.Node{Binary: p.binary, Dir: p.dataDir, Address: fmt.Sprint("127.0.0.1:", port)}
	if err = cmp.Or(err, p.settle(ctx), n.Boot(ctx)); err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, n.Server.Kill()) }()
	err = cmp.Or(n.Shell(ctx, "stop er *"), p.from.Script(ctx, w.backlog()), n.Shell(ctx, append([]string{"start syncext", "wait syncext"}, first...)...), p.to.Exec(ctx, "CHECKPOINT"))
	if err != nil {
		return 0, err
	}
	began := time.Now()
	err = n.Shell(ctx, "start syncrep", "wait syncrep")
	return time.Since(began), cmp.Or(err, pgtest.Compare(ctx, p.from, p.to))
}

// runClients adds the time that two clients take.
func runClients(ctx context.Context, db pgtest.Database, options string, flags []string, took *time.Duration) error {
	cmd, err := db.Command(ctx, "pgbench", append([]string{"--no-vacuum", "--client=2", "--transactions=" + strconv.Itoa(clientTransactions)}, flags...)...)
	if err != nil {
		return err
	}
	cmd.Env = append(cmd.Environ(), "PGOPTIONS="+options)
	cmd.Stderr = os.Stderr
	began := time.Now()
	err = cmd.Run()
	*took += time.Since(began)
	return err
}

// settle catches up, so that nothing is timed of what others have written to the servers' logs.
func (p pipeline) settle(ctx context.Context) (err error) {
	for i := 0; err == nil && i < 2; i++ {
		// A slot reads again from the last list of running transactions that it has passed, and a new slot has one logged.
		const list = "SELECT pg_create_logical_replication_slot('passing', 'pgoutput', true); SELECT pg_drop_replication_slot('passing')"
		if err = errors.Join(p.from.Exec(ctx, list), p.to.Exec(ctx, list)); err == nil {
			_, err = p.sync(ctx)
		}
	}
	return err
}

func (p pipeline) drainBacklog(ctx context.Context, w workload) (o outcome, err error) {
	if err = p.settle(ctx); err == nil {
		err = p.from.Script(ctx, w.backlog())
	}
	if err == nil {
		o, err = p.sync(ctx)
	}
	if err != nil {
		return o, err
	}
	return o, pgtest.Compare(ctx, p.from, p.to)
}
