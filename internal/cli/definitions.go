package cli

import (
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"tideline/internal/api"
	"tideline/internal/client"
	"tideline/internal/fault"
	"tideline/internal/project"
	"tideline/queries"
)

// stdio stands for standard input or output where a file is asked for.
const stdio = project.Stdin

// fileFlags say how definition files are read.
type fileFlags struct {
	vars      []string
	root      string
	recursive bool
}

func (o *fileFlags) add(cmd *cobra.Command) {
	f := cmd.Flags()
	f.StringArrayVar(&o.vars, "var", nil, "set a variable, as `NAME=VALUE`, in the definitions that declare it; repeat for more")
	f.StringVar(&o.root, "root", "", "the project's `folder`, which has macros/ and every included file (default the folder of each argument)")
	f.BoolVarP(&o.recursive, "recursive", "r", false, "read inner folders too")
}

// load reads definition files and folders.
func (o *fileFlags) load(s *session, paths []string) (*project.Project, error) {
	options := project.Options{Vars: map[string]string{}, Root: o.root, Recursive: o.recursive,
		ReadStdin: func() ([]byte, error) { return s.readLimited(stdio, queries.MaxBytes) }}
	for _, setting := range o.vars {
		name, value, ok := strings.Cut(setting, "=")
		if !ok || strings.TrimSpace(name) == "" {
			return nil, usage(s.cmd, "--var is %.60q, which is not NAME=VALUE", setting)
		}
		options.Vars[strings.TrimSpace(name)] = value
	}
	if info, err := os.Stat(o.root); o.root != "" && (err != nil || !info.IsDir()) {
		return nil, usage(s.cmd, "--root is %s, which is not a folder", o.root)
	}
	return project.Load(paths, options)
}

// loadAPIs is load for a command that changes nothing and has no use for
// endpoints. A pipeline gives every command the same variables, so one that
// these files do not declare is only a warning.
func (o *fileFlags) loadAPIs(s *session, paths []string) ([]*project.File, error) {
	p, err := o.load(s, paths)
	if err != nil {
		return nil, err
	}
	if e := p.UnusedVars; e != nil {
		s.warn([]fault.Warning{fault.Warn("unused_var", "%s. %s", e.Message, e.Hint)})
	}
	files := slices.DeleteFunc(p.Files, func(f *project.File) bool { return f.Kind != api.KindAPI })
	if len(files) == 0 {
		return nil, usage(s.cmd, "%s needs the definition of an API, not of an endpoint", s.cmd.Name())
	}
	return files, nil
}

// locateInFile puts a file and line before a server's error, unless the file cannot be its cause.
func locateInFile(f *project.File, err error) error {
	if slices.Contains([]fault.Code{fault.Internal, fault.BadRequest, fault.Unauthorized, client.Unreachable}, fault.From(err).Code) {
		return err
	}
	return f.Locate(err)
}

// readLimited reads a file or standard input, up to one byte more than limit.
func (s *session) readLimited(path string, limit int64) ([]byte, error) {
	in := s.cmd.InOrStdin()
	if path != stdio {
		f, err := os.Open(path)
		if err != nil {
			return nil, cannotRead(path, err)
		}
		defer f.Close()
		in = f
	}
	type result struct {
		data []byte
		err  error
	}
	read := make(chan result, 1)
	go func() { // a read from a terminal cannot be cancelled, but need not be waited for
		data, err := io.ReadAll(io.LimitReader(in, limit+1))
		read <- result{data, err}
	}()
	select {
	case <-s.ctx.Done():
		return nil, s.ctx.Err()
	case r := <-read:
		if r.err != nil {
			return nil, cannotRead(path, r.err)
		}
		return r.data, nil
	}
}
