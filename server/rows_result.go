package server

import (
	"context"
	"strconv"

	"tideline/internal/format"
	"tideline/internal/read"
)

// sendResult answers with the result of SQL, in the shape of a page. It comes from the
// result cache if that has the key. The caller's rights must have been checked.
func (s *server) sendResult(r *rowsReply, key string, compute func(context.Context) (*read.Result, error)) error {
	if r.notModified() {
		return nil
	}
	ctx := r.c.Request.Context()
	result, err := s.replies.results.Get(ctx, key, compute)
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
