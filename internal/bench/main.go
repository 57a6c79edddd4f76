// Command bench measures oncekit beside its peers, on loopback. Start it with
// the script "run", which supplies PostgreSQL.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"runtime/pprof"
	"slices"
	"syscall"
	"time"
)

// settings are the command's flags.
type settings struct {
	check, list, verbose bool
	rounds               int
	only                 *regexp.Regexp
	postgres, cpuprofile string
	page                 string
}

// pick gives a size for the full run or for -check.
func (s settings) pick(full, check int) int {
	if s.check {
		return check
	}
	return full
}

func (s settings) engines() []engine { return []engine{{"postgres", s.postgres}, {name: "sqlite"}} }

// jobs returns the jobs that have a chosen row, with those rows alone.
func (s settings) jobs() []job {
	jobs := slices.Concat(decodeJobs(s), writeJobs(s), acceptJobs(s), applyJobs(s), togetherJobs(s),
		queueJobs(s), sendJobs(s), idleJobs(s), waitingJobs(s), importJobs(s), retryJobs(s),
		pagingJobs(), orderingJobs(), busyJobs(s), snapshotJobs(s), growthJobs(s))
	for i := range jobs {
		jobs[i].rows = slices.DeleteFunc(jobs[i].rows, func(r row) bool {
			return !s.only.MatchString(r.name) || (s.check && r.target.kind == untargeted)
		})
	}
	return slices.DeleteFunc(jobs, func(j job) bool { return len(j.rows) == 0 })
}

func main() {
	s := settings{only: regexp.MustCompile("")}
	flag.BoolVar(&s.check, "check", false, "run the rows with a target, shorter, and fail if one is missed")
	flag.BoolVar(&s.list, "list", false, "print the rows' names and run nothing")
	flag.BoolVar(&s.verbose, "v", false, "also print how long each job took")
	flag.IntVar(&s.rounds, "rounds", 0, "measured rounds of each row (default: the row's own)")
	flag.Func("only", "run the rows whose name matches this `regexp`", func(text string) (err error) {
		s.only, err = regexp.Compile(text)
		return err
	})
	flag.StringVar(&s.postgres, "postgres", "", "the `URL` of a throwaway PostgreSQL server")
	flag.StringVar(&s.cpuprofile, "cpuprofile", "", "write a CPU profile to this `file`, with the tags job, side and timed")
	flag.StringVar(&s.page, "page", "", "put each row's figures in its line of this Markdown `file`")
	flag.Parse()
	if err := s.run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func (s settings) run() (err error) {
	jobs := s.jobs()
	switch {
	case flag.NArg() > 0 || s.rounds < 0:
		return errors.New("bench takes flags only, and -rounds may not be negative")
	case len(jobs) == 0:
		return fmt.Errorf("no row matches %q: see -list", s.only)
	case s.list:
		printNames(jobs)
		return nil
	case s.check && s.page != "":
		return errors.New("-page takes the figures of the full run: leave out -check")
	case s.postgres == "":
		return errors.New("-postgres is missing: use the script internal/bench/run")
	}
	if s.cpuprofile != "" {
		file, failure := os.Create(s.cpuprofile)
		if failure != nil {
			return failure
		}
		defer also(&err, file.Close)
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	fmt.Printf("%s %s/%s, %d cores. Figures are medians unless marked.\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0))
	if s.check {
		fmt.Println("-check has smaller history, backlog, catchup, writes, records, snapshot and starvation rows, and no writes or records rows on SQLite.")
	}
	printHeading()
	began := time.Now()
	var results []result
	var failures []error
	for _, j := range jobs {
		measured, err := s.runJob(ctx, j)
		results = append(results, measured...)
		if err != nil { // The other rows are still worth having.
			failures = append(failures, fmt.Errorf("%s: %w", j.rows[0].name, err))
			fmt.Println("FAILED", failures[len(failures)-1])
		}
		if ctx.Err() != nil {
			break
		}
	}
	fmt.Printf("\nThe run took %v.\n", time.Since(began).Round(time.Second))
	summary, missed := summarise(results)
	if missed && s.check {
		return errors.Join(append(failures, errors.New(summary))...)
	}
	fmt.Println(summary)
	return errors.Join(failures...)
}

// runJob reports a job's rows as soon as it ends, so that a run which is cut off still has them.
func (s settings) runJob(ctx context.Context, j job) ([]result, error) {
	began := time.Now()
	results, err := j.measure(ctx, s.roundsOf(j))
	for _, r := range results {
		fmt.Println(r)
	}
	if s.verbose {
		fmt.Printf("(%v)\n", time.Since(began).Round(100*time.Millisecond))
	}
	if err != nil || s.page == "" {
		return results, err
	}
	return results, updatePage(s.page, results)
}

func (s settings) roundsOf(j job) int {
	switch {
	case s.rounds > 0:
		return s.rounds
	case j.rounds > 0:
		return j.rounds
	}
	return 3
}

// also adds the error of a deferred call to a function's own.
func also(err *error, cleanup func() error) { *err = errors.Join(*err, cleanup()) }

// expect fails a run whose count is off.
func expect[T comparable](what string, got, want T) error {
	if got != want {
		return fmt.Errorf("%s: got %+v, want %+v", what, got, want)
	}
	return nil
}
