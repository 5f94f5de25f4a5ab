package templates

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"
	"text/template"
	"time"
)

// The limits of one rendering. All but the last are counted, so a template that
// passes once passes always; the time limit catches what the counts miss.
const (
	maxSteps      = 300_000
	maxValueBytes = 4 * maxCharacters
	maxTotalBytes = 128 << 20 // of all the values made and passed
	maxValueDepth = 40
	maxTime       = 5 * time.Second

	itemBytes = 16 // what any value counts for, besides its content
)

var errEndless = errors.New("the template loops or expands past its limits")

var errLargeValue = endless("a value of more than %d bytes", maxValueBytes)

func endless(format string, args ...any) error {
	return fmt.Errorf("%w: %s", errEndless, fmt.Sprintf(format, args...))
}

// meter counts the work of one rendering.
type meter struct {
	steps, bytes int
	late         atomic.Bool
	stop         func() bool
}

func startMeter() *meter {
	m := &meter{}
	m.stop = time.AfterFunc(maxTime, func() { m.late.Store(true) }).Stop
	return m
}

func (m *meter) spend(bytes int) error {
	m.steps++
	m.bytes += bytes
	switch {
	case m.steps > maxSteps:
		return endless("more than %d steps", maxSteps)
	case m.bytes > maxTotalBytes:
		return endless("more than %d MiB of values", maxTotalBytes>>20)
	case m.late.Load():
		return endless("longer than %s", maxTime)
	}
	return nil
}

func (m *meter) check(value any) (any, error) {
	size, err := sizeOf(value)
	if err != nil {
		return nil, err
	}
	return value, m.spend(size)
}

func (m *meter) print(value any) (any, error) {
	if value == nil {
		return nil, errors.New("there is no value to write")
	}
	return m.check(value)
}

// sizeOf gives about the bytes of a value written out, in which a part that is
// held twice counts twice. It gives up as soon as a limit is passed.
func sizeOf(value any) (int, error) {
	var s sizer
	s.add(reflect.ValueOf(value), 0)
	return s.bytes, s.err
}

type sizer struct {
	bytes int
	err   error
}

func (s *sizer) add(v reflect.Value, depth int) {
	if v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	s.bytes += itemBytes
	if v.Kind() == reflect.String {
		s.bytes += v.Len()
	}
	switch {
	case s.bytes > maxValueBytes+itemBytes:
		s.err = errLargeValue
	case depth > maxValueDepth:
		s.err = endless("a value that holds itself, or is nested more than %d deep", maxValueDepth)
	case v.Kind() == reflect.Slice:
		for i := 0; i < v.Len() && s.err == nil; i++ {
			s.add(v.Index(i), depth+1)
		}
	case v.Kind() == reflect.Map:
		for entry := v.MapRange(); s.err == nil && entry.Next(); {
			s.bytes += entry.Key().Len() // every map here has text for keys
			s.add(entry.Value(), depth+1)
		}
	case v.Kind() == reflect.Struct && v.Type() == reflect.TypeFor[data]():
		s.add(v.FieldByName("Vars"), depth+1)
	}
}

// bind gives the functions that a template calls, each behind the meter.
func (m *meter) bind(own template.FuncMap, called map[string]bool) template.FuncMap {
	bound := template.FuncMap{
		stepFunc:  func() (string, error) { return "", m.spend(0) },
		checkFunc: m.check,
		printFunc: m.print,
	}
	for name := range called {
		if f, ok := own[name]; ok {
			bound[name] = m.guard(name, reflect.ValueOf(f))
		} else if f, ok := library()[name]; ok {
			bound[name] = m.guard(name, reflect.ValueOf(f))
		}
	}
	return bound
}

// guard refuses a call before it is made, if its arguments or result would be too large.
func (m *meter) guard(name string, f reflect.Value) any {
	variadic, numeric := f.Type().IsVariadic(), slices.Contains(arithmetic, name)
	return reflect.MakeFunc(f.Type(), func(in []reflect.Value) []reflect.Value {
		if variadic {
			rest := in[len(in)-1]
			in = in[: len(in)-1 : len(in)-1]
			for i := range rest.Len() {
				in = append(in, rest.Index(i))
			}
		}
		args := make([]any, len(in))
		for i := range in {
			args[i] = in[i].Interface()
			if n, ok := args[i].(number); ok && numeric {
				in[i] = reflect.ValueOf(n.float())
			}
		}
		if err := m.admit(name, args); err != nil {
			panic(err) // text/template makes this the error of the call, whatever its signature
		}
		return f.Call(in)
	}).Interface()
}

func (m *meter) admit(name string, args []any) error {
	size, err := sizeOf(args)
	if err != nil {
		return err
	}
	bytes, work := predict(name, args)
	if bytes > maxValueBytes {
		return errLargeValue
	}
	return m.spend(size + int(min(work, maxTotalBytes)))
}
