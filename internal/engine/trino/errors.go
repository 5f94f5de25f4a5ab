package trino

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	driver "github.com/trinodb/trino-go-client/trino"

	"tideline/internal/fault"
	"tideline/internal/sqltext"
)

const checkAddress = "Check that Trino is running, and the source's host, port, TLS and proxy settings."

func transient(e *fault.Error) *fault.Error {
	e.Transient = true
	return e
}

// explain turns an error of the driver into one for a user.
func (e *Engine) explain(err error, s statement) error {
	if u, ok := errors.AsType[notRetried](err); ok {
		err = u.cause
	}
	var f *fault.Error
	if own, ok := errors.AsType[*fault.Error](err); ok {
		f = own
	} else if failure, ok := errors.AsType[*driver.ErrTrino](err); ok {
		f = queryFault(failure, s)
	} else {
		f = e.connectionFault(err)
	}
	f.Message = e.client.redact(f.Message)
	return f
}

// connectionFault explains a failure to talk to Trino.
func (e *Engine) connectionFault(err error) *fault.Error {
	unavailable := func(format string, args ...any) *fault.Error {
		return fault.New(fault.SourceUnavailable, "Trino at %s: %s", e.client.origin.Host, fmt.Sprintf(format, args...))
	}
	if u, ok := errors.AsType[*url.Error](err); ok {
		err = u.Err // the URL of a page lets its holder read the page
	}
	if reply, ok := errors.AsType[*driver.ErrQueryFailed](err); ok && reply.StatusCode != 0 {
		// Redacted before it is cut, so that no part of a secret is left.
		f := unavailable("HTTP %d %s: %.300s", reply.StatusCode, http.StatusText(reply.StatusCode),
			strings.Join(strings.Fields(e.client.redact(fmt.Sprint(reply.Reason))), " "))
		return statusFault(f, reply.StatusCode)
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, plain := errors.AsType[tls.RecordHeaderError](err)
	op, isOp := errors.AsType[*net.OpError](err)
	switch f := unavailable("%v", err); {
	case untrusted:
		return f.WithHint("Give the source the CA file that signed Trino's certificate, and the server name that the certificate bears.")
	case plain:
		return f.WithHint("That port does not speak TLS, which a password or a token needs. Use Trino's HTTPS port, or remove those settings.")
	case isOp && op.Op == "remote error":
		return f.WithHint("Trino refused the TLS handshake. Check the source's client certificate and server name.")
	case errors.Is(err, errProtocol):
		return f.WithHint(checkAddress)
	default:
		return transient(f.WithHint(checkAddress))
	}
}

func statusFault(f *fault.Error, status int) *fault.Error {
	switch {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return f.WithHint("Check the source's user and its password, token or certificate, and whether Trino requires TLS.")
	case status == http.StatusProxyAuthRequired:
		return f.WithHint("Check the user and password in the source's proxy URL.")
	case status >= http.StatusInternalServerError,
		// A coordinator that has restarted no longer knows the query.
		slices.Contains([]int{http.StatusNotFound, http.StatusGone, http.StatusRequestTimeout, http.StatusTooManyRequests}, status):
		return transient(f.WithHint(checkAddress))
	}
	return f.WithHint(checkAddress)
}

// permanentErrors matches the errors outside USER_ERROR that the same query would meet again.
var permanentErrors = regexp.MustCompile(`^EXCEEDED_|COMPILER_ERROR|OPTIMIZER_TIMEOUT|BAD_DATA|INVALID|CORRUPT|SCHEMA_MISMATCH|UNSUPPORTED`)

// queryFault explains a failure that Trino reported.
func queryFault(failure *driver.ErrTrino, s statement) *fault.Error {
	name := failure.ErrorName
	message := cmp.Or(failure.Message, failure.FailureInfo.Type)
	named := fault.New(fault.SourceUnavailable, "Trino failed the query with %s: %s", name, message)
	switch {
	case name == "USER_CANCELED" || name == "ADMINISTRATIVELY_KILLED":
		return named.WithHint("Someone stopped it on Trino. Find out why before you run it again.")
	case message == "Time zone not supported: "+s.zone.String():
		return fault.New(fault.SQLError, "this Trino does not know the time zone %s", s.zone).
			WithHint("Set timezone to a city's name that has the same rules, such as America/New_York.")
	case name == "READ_ONLY_VIOLATION":
		return fault.New(fault.NotReadOnly, "%s", message).WithHint("Give a query that only reads.")
	case failure.ErrorType == "USER_ERROR" && !strings.HasPrefix(name, "ABANDONED_"):
		return s.locate(message, failure.ErrorLocation).WithHint("%s", userHint(name))
	case permanentErrors.MatchString(name):
		named.Code = fault.SQLError
		return named.WithHint("The same query would fail again. Read less at a time with batch, or mend the table or limit that Trino names.")
	}
	return transient(named.WithHint("This may pass. If it does not, see the query in Trino's own console."))
}

func userHint(name string) string {
	switch name {
	case "MISSING_CATALOG_NAME", "MISSING_SCHEMA_NAME", "CATALOG_NOT_FOUND", "SCHEMA_NOT_FOUND", "TABLE_NOT_FOUND":
		return "Check the name. Write it as catalog.schema.table, or end the source's URL with /catalog/schema."
	case "PERMISSION_DENIED":
		return "Ask Trino's administrator to grant this to the source's user."
	case "INVALID_SESSION_PROPERTY":
		return "Correct the source's session properties."
	}
	return "Correct the SQL; this source speaks Trino's dialect."
}

var linePrefix = regexp.MustCompile(`^line \d+:\d+: `)

// locate words an error with its place in the user's query, not in the wrapper.
func (s statement) locate(message string, at driver.ErrorLocation) *fault.Error {
	message = linePrefix.ReplaceAllString(message, "")
	line, column := at.LineNumber, at.ColumnNumber
	if s.before != "" {
		line--
	}
	if line < 1 {
		return fault.New(fault.SQLError, "%s", message)
	}
	if lastLine, lastColumn := sqltext.Position(s.query, len(s.query)); line > lastLine {
		line, column = lastLine, lastColumn
		message = strings.Replace(message, "mismatched input ')'", "the SQL ends too soon", 1)
	}
	f := fault.New(fault.SQLError, "line %d:%d: %s", line, column, message)
	f.Details.Line, f.Details.Column = line, column
	return f
}
