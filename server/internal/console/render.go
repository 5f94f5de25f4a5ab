package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"strings"
	"sync"
	"time"

	"tideline/internal/api"
	"tideline/internal/auth"
	"tideline/internal/fault"
)

//go:embed pages/*.html assets
var files embed.FS

// AssetPath is the folder under which ServeAsset must be mounted.
const AssetPath = "/console/assets/"

type asset struct {
	content []byte
	digest  string
}

var assets = sync.OnceValue(func() map[string]asset {
	all := map[string]asset{}
	entries, _ := files.ReadDir("assets") // embedded, so always there
	for _, entry := range entries {
		content, _ := files.ReadFile("assets/" + entry.Name())
		all[entry.Name()] = asset{content, fmt.Sprintf("%.6x", sha256.Sum256(content))}
	}
	return all
})

// assetURL changes with the content, so that a browser may keep it for good.
func assetURL(name string) string { return AssetPath + name + "?v=" + assets()[name].digest }

// ServeAsset sends the style sheet, the script or the icon.
func ServeAsset(w http.ResponseWriter, r *http.Request) {
	name := path.Base(r.URL.Path)
	a, found := assets()[name]
	if !found {
		http.NotFound(w, r)
		return
	}
	if r.URL.Query().Get("v") == a.digest {
		w.Header().Set("Cache-Control", "public, max-age=31536000, immutable")
	}
	// The host's own table of types may be wrong, and nosniff makes that fatal.
	types := map[string]string{".css": "text/css; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".svg": "image/svg+xml"}
	w.Header().Set("Content-Type", types[path.Ext(name)])
	w.Header().Set("X-Content-Type-Options", "nosniff")
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(a.content))
}

var functions = template.FuncMap{
	"asset": assetURL, "api": apiPath, "join": strings.Join, "sentence": sentence,
	"cu": cu, "costCU": costCU, "compact": compact, "count": count, "plural": plural, "percent": percent, "money": money,
	"moment": moment, "relative": relative, "took": took, "span": span, "progress": progressText, "tone": toneOf, "object": object,
}

// templates has each page, joined with the layout and the parts that pages share.
var templates = sync.OnceValue(func() map[string]*template.Template {
	shared := template.Must(template.New("_layout.html").Funcs(functions).ParseFS(files, "pages/_*.html"))
	all := map[string]*template.Template{}
	names, _ := fs.Glob(files, "pages/[a-z]*.html") // the pattern is valid
	for _, name := range names {
		all[strings.TrimSuffix(path.Base(name), ".html")] = template.Must(template.Must(shared.Clone()).ParseFS(files, name))
	}
	return all
})

// page is what a template is given.
type page struct {
	Title string
	API   *apiView // of the pages of one API
	Tab   string
	Body  any // each template's own

	// ProblemShown says that Body has the problem at its place, so the top of the page leaves it out.
	ProblemShown bool

	Name    string
	Caller  auth.Caller
	Notice  string
	Problem *fault.Error
	Typed   url.Values
}

// Edits reports whether the caller may see definitions, runs and costs.
func (p page) Edits() bool { return edits(p.Caller) }

func edits(c auth.Caller) bool { return c.Role == api.Editor || c.Role == api.Admin }

func (v *visit) render(name string, p page) error {
	p.Name, p.Caller, p.Notice, p.Problem, p.Typed = name, v.caller, v.takeNotice(), v.problem, v.r.PostForm
	var body bytes.Buffer
	if err := templates()[name].Execute(&body, p); err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	if v.problem != nil {
		v.w.WriteHeader(v.statusOf(v.problem.Code))
	}
	_, _ = body.WriteTo(v.w) // a browser that has gone needs no answer
	return nil
}
