package console

import (
	"encoding/base64"
	"net"
	"net/http"
	"net/url"
	"strings"

	"tideline/internal/auth"
)

// The cookies: the token, and a message for the page after a redirect.
const (
	tokenCookie  = "token"
	noticeCookie = "notice"
)

// overTLS believes a proxy's header from anyone, since it only makes the cookie stricter.
func overTLS(r *http.Request) bool {
	return r.TLS != nil || strings.HasPrefix(strings.ToLower(r.Header.Get("X-Forwarded-Proto")), "https")
}

// cookieName holds the port, or two servers on one host would sign each other's users out.
func cookieName(r *http.Request, kind string) string {
	name := "tideline_" + kind
	if _, port, err := net.SplitHostPort(r.Host); err == nil {
		name += "_" + port
	}
	if overTLS(r) {
		return "__Host-" + name
	}
	return name
}

func readCookie(r *http.Request, kind string) string {
	cookie, err := r.Cookie(cookieName(r, kind))
	if err != nil {
		return ""
	}
	text, err := base64.RawURLEncoding.DecodeString(cookie.Value)
	if err != nil {
		return ""
	}
	return string(text)
}

// setCookie keeps text until the browser closes; no text removes the cookie.
func (v *visit) setCookie(kind, text string) {
	cookie := &http.Cookie{
		Name: cookieName(v.r, kind), Value: base64.RawURLEncoding.EncodeToString([]byte(text)),
		Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: overTLS(v.r),
	}
	if text == "" {
		cookie.MaxAge = -1
	}
	http.SetCookie(v.w, cookie)
}

// Caller is who is signed in, or nobody. The token is checked on each request,
// so revoking it ends its sessions.
func (c *Console) Caller(r *http.Request) auth.Caller {
	caller, _ := c.service.Authenticate(readCookie(r, tokenCookie))
	return caller
}

// done ends a form's action: the page at path shows the notice once.
func (v *visit) done(path, notice string) error {
	const fitsACookie = 700 // characters of up to 4 bytes, in base64
	v.setCookie(noticeCookie, shorten(notice, fitsACookie))
	return v.redirect(path)
}

func (v *visit) takeNotice() string {
	notice := readCookie(v.r, noticeCookie)
	if notice != "" {
		v.setCookie(noticeCookie, "")
	}
	return notice
}

func (v *visit) askToSignIn() {
	path := "/login"
	if v.r.Method == http.MethodGet && v.r.URL.Path != "/" {
		path += "?next=" + url.QueryEscape(v.r.URL.RequestURI())
	}
	http.Redirect(v.w, v.r, path, http.StatusSeeOther)
}

func (v *visit) loginPage() error {
	return v.render("login", page{Title: "Sign in", Body: v.r.FormValue("next")})
}

func (v *visit) signIn() error {
	token := strings.TrimSpace(v.typed("token"))
	if _, err := v.service.Authenticate(token); err != nil {
		return err
	}
	v.setCookie(tokenCookie, token)
	// A link may choose the page to return to, but not the site.
	if next := v.typed("next"); strings.HasPrefix(next, "/console/") && !strings.Contains(next, `\`) {
		return v.redirect(next)
	}
	return v.redirect("/")
}

func (v *visit) signOut() error {
	v.setCookie(tokenCookie, "")
	return v.redirect("/login")
}
