package server

import (
	"context"
	"strconv"

	"github.com/gin-gonic/gin"

	"tideline/internal/auth"
	"tideline/internal/format"
	"tideline/internal/read"
)

func (s *server) getAggregate(c *gin.Context, caller auth.Caller) error {
	return s.withRows(func(c *gin.Context, src *read.Source) error {
		a, err := src.Aggregate(c.Request.URL.RawQuery)
		if err != nil {
			return err
		}
		defer a.Close()
		r := newRowsReply(c, src, a)
		return s.sendResult(&r, a.CacheKey(), func(ctx context.Context) (*read.Result, error) { return s.service.Aggregate(ctx, caller, a) })
	})(c, caller)
}

// sendResult answers with the result of SQL, in the shape of a page. It comes from the
// result cache if that has the key; an empty key is never cached.
// The caller's rights must have been checked.
func (s *server) sendResult(r *rowsReply, key string, compute func(context.Context) (*read.Result, error)) error {
	if r.notModified() {
		return nil
	}
	ctx := r.c.Request.Context()
	get := func(ctx context.Context) (*read.Result, error) { return s.replies.results.Get(ctx, key, compute) }
	if key == "" {
		get = compute
	}
	result, err := get(ctx)
	if err != nil {
		return err
	}
	body := s.newBody()
	defer body.release()
	if result.Size() > smallReply {
		if err := body.restart(ctx, result.Size()); err != nil {
			return err
		}
	}
	body.buffer.bytes = result.AppendBody(body.buffer.bytes, r.meta)
	if r.format != format.JSON {
		r.c.Header("X-Truncated", strconv.FormatBool(result.Truncated))
	}
	return r.send(&body)
}
