// Package demo is `tideline demo`: it builds the synthetic warehouse, replays a
// week of refreshes through the real service, and then serves the result. Every
// figure that it prints is read back from the service. It knows nothing of flags.
package demo

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"time"

	"tideline/fixtures"
	"tideline/internal/api"
	"tideline/internal/app"
	"tideline/internal/auth"
	"tideline/internal/config"
	"tideline/internal/fault"
)

// Options say where the demo runs. The zero Options are the demo on DuckDB, in
// a temporary folder.
type Options struct {
	Trino  *config.Source // nil for DuckDB
	Folder string         // kept afterwards; if empty, a temporary one
	Listen string         // if empty, the usual address, or a free port if that is taken
	Token  string         // the admin token, which is never printed; if empty, a new one
	Exit   bool           // stop after the replay

	// Tests shrink the demo, or move it to an awkward date.
	now                      time.Time
	days, transactionsPerDay int
}

const (
	seed = 1
	week = 7
)

// admin owns the examples, under the name of the admin token.
var admin = auth.Caller{Name: "admin", Role: api.Admin}

// Run plays the demo to out, and serves until ctx ends. The server's warnings go to log.
func Run(ctx context.Context, o Options, out, log io.Writer) (err error) {
	now := cmp.Or(o.now, time.Now()).UTC().Truncate(time.Second)
	c := config.Default()
	c.Token = o.Token
	// The address is taken first, so that a bad one does not cost a replay.
	var listener net.Listener
	if !o.Exit {
		if listener, err = listen(o.Listen, c.Listen); err != nil {
			return err
		}
		defer listener.Close()
		c.Listen = listener.Addr().String()
	} else if o.Listen != "" {
		c.Listen = o.Listen
	}

	home, err := claim(o.Folder)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, home.release()) }()
	house, err := locate(o.Trino, home, fixtures.Spec{Seed: seed, Today: now, TransactionsPerDay: o.transactionsPerDay})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, house.close()) }()

	// The replay tells of its own drift and failures, so the log would only repeat it.
	var level slog.LevelVar
	level.Set(slog.LevelError)
	c.Data, c.Sources = home.data(), map[string]config.Source{config.DefaultSource: house.source}
	a, err := openAfresh(c, slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: &level})))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, a.Close()) }()

	r := &replay{service: a.Service, warehouse: house, page: page{out}, now: now, days: o.days}
	if err := r.play(ctx); err != nil {
		if ctx.Err() != nil {
			return fault.New(fault.Interrupted, "the demo was interrupted before its replay had ended")
		}
		return err
	}
	r.invite(c.URLOf(c.Listen), a, o)
	if o.Exit {
		return nil
	}
	level.Set(slog.LevelWarn)
	return a.Serve(ctx, listener) // which starts the scheduler
}

func listen(asked, fallback string) (net.Listener, error) {
	if asked == "" {
		if listener, err := net.Listen("tcp", fallback); err == nil {
			return listener, nil
		}
		asked = "127.0.0.1:0"
	}
	listener, err := net.Listen("tcp", asked)
	if err != nil {
		return nil, fault.New(fault.BadRequest, "the demo cannot serve on %s: %v", asked, err).
			WithHint("Give a free host and port, as in --listen 127.0.0.1:8081, or leave --listen out.")
	}
	return listener, nil
}

// invite ends the output with what to try.
func (r *replay) invite(url string, a *app.App, o Options) {
	curl := "curl '" + url + "/v1/apis/" + r.apis[0].spec.Name + "/rows?order=day.desc&limit=3'"
	if o.Exit {
		r.heading("Without --exit the demo goes on serving, with a console. You could then try:")
		r.line("  %s", curl)
		return
	}
	link := url + "/login"
	if o.Token == "" {
		link += "#token=" + a.AdminToken
	}
	r.heading("Try it")
	r.line("  rows     %s", curl)
	r.line("  console  %s", link)
	r.line("  CLI      export TIDELINE_SERVER=%s", url)
	if o.Token == "" {
		r.line("           export TIDELINE_TOKEN=%s", a.AdminToken)
	}
	r.line("           tideline tune %s", tooShort)
	r.heading("Serving on " + url + " until you press Ctrl-C.")
}
