// Package apitest_test compares the exported Go API with its record, api.txt.
package apitest_test

import (
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/testprog"
)

var update = flag.Bool("update", false, "rewrite api.txt")

func TestExportedAPIIsAsRecorded(t *testing.T) {
	var api listing
	for _, pkg := range publicPackages(t) {
		api.addPackage(pkg)
	}
	slices.Sort(api)
	path := filepath.Join(testprog.Root(), "api.txt")
	if *update {
		if err := os.WriteFile(path, []byte(strings.Join(api, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	recorded := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, line := range recorded {
		if !slices.Contains(api, line) {
			t.Errorf("removed or changed, which breaks programs that use it: %s", line)
		}
	}
	for _, line := range api {
		if !slices.Contains(recorded, line) {
			t.Errorf("new; run \"make api\" to promise it: %s", line)
		}
	}
}

func publicPackages(t *testing.T) (public []*types.Package) {
	paths := slices.DeleteFunc(goList(t, "-f", `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`, "./..."),
		regexp.MustCompile(`/(internal|examples)(/|$)`).MatchString)
	compiled := map[string]string{}
	for _, line := range goList(t, append([]string{"-export", "-f", "{{.ImportPath}}={{.Export}}"}, paths...)...) {
		path, file, _ := strings.Cut(line, "=")
		compiled[path] = file
	}
	from := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(compiled[path]) })
	for _, path := range paths {
		pkg, err := from.Import(path)
		if err != nil {
			t.Fatal(err)
		}
		public = append(public, pkg)
	}
	return public
}

func goList(t *testing.T, args ...string) []string {
	cmd := exec.Command("go", append([]string{"list"}, args...)...)
	cmd.Dir, cmd.Stderr = testprog.Root(), t.Output()
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	return strings.Split(strings.TrimSpace(string(out)), "\n")
}

// A listing has a line for each thing that a program can refer to.
type listing []string

func (l *listing) add(format string, args ...any) { *l = append(*l, fmt.Sprintf(format, args...)) }

func (l *listing) addPackage(pkg *types.Package) {
	for _, id := range pkg.Scope().Names() {
		if !token.IsExported(id) {
			continue
		}
		name := pkg.Name() + "." + id
		switch object := pkg.Scope().Lookup(id).(type) {
		case *types.TypeName:
			l.addType(name, object.Type())
		case *types.Const:
			l.add("%s const %s = %s", name, describe(object.Type()), object.Val())
		case *types.Var:
			l.add("%s var %s", name, describe(object.Type()))
		default:
			l.add("%s %s", name, describe(object.Type()))
		}
	}
}

// addType sees through an alias, since that promises what it stands for.
func (l *listing) addType(name string, t types.Type) {
	receiver := types.Type(types.NewPointer(t))
	switch shape := t.Underlying().(type) {
	case *types.Struct:
		l.add("%s type struct", name)
		for field := range shape.Fields() {
			if field.Exported() {
				l.add("%s.%s field %s", name, field.Name(), describe(field.Type()))
			}
		}
	case *types.Interface:
		l.add("%s type interface", name)
		receiver = t
	default:
		l.add("%s type %s", name, describe(shape))
	}
	for method := range types.NewMethodSet(receiver).Methods() {
		if method.Obj().Exported() {
			l.add("%s.%s %s", name, method.Obj().Name(), describe(method.Type()))
		}
	}
}

// describe leaves out the names of parameters, which callers cannot depend on.
func describe(t types.Type) string {
	if f, ok := t.(*types.Signature); ok {
		t = types.NewSignatureType(nil, nil, nil, unnamed(f.Params()), unnamed(f.Results()), f.Variadic())
	}
	return types.TypeString(t, (*types.Package).Name)
}

func unnamed(tuple *types.Tuple) *types.Tuple {
	var vars []*types.Var
	for v := range tuple.Variables() {
		vars = append(vars, types.NewParam(token.NoPos, nil, "", v.Type()))
	}
	return types.NewTuple(vars...)
}
