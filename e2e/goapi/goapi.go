// Package goapi lists the exported Go API of the root module, for the tests
// that compare it with a record.
package goapi

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/testkit/testprog"
)

// An API is what the public packages export.
type API struct {
	// Lines has a line for each thing that a program can refer to, sorted.
	Lines []string
	// Comparable names the types that work with == and as map keys.
	Comparable []string
	// Aliases gives the public name of each internal type that has one.
	Aliases map[string]string
}

// Load compiles the public packages and lists what they export.
func Load(t testing.TB) API {
	api := API{Aliases: map[string]string{}}
	var lines listing
	for _, pkg := range publicPackages(t) {
		lines.addPackage(pkg)
		api.addTypes(pkg)
	}
	api.Lines = WithPublicNames(lines, api.Aliases)
	slices.Sort(api.Lines)
	return api
}

func (api *API) addTypes(pkg *types.Package) {
	for _, id := range pkg.Scope().Names() {
		object, isType := pkg.Scope().Lookup(id).(*types.TypeName)
		if !isType || !object.Exported() {
			continue
		}
		name := pkg.Name() + "." + id
		if types.Comparable(object.Type()) {
			api.Comparable = append(api.Comparable, name)
		}
		declared, isNamed := types.Unalias(object.Type()).(*types.Named)
		if isNamed && strings.Contains(declared.String(), "/internal/") {
			api.Aliases[describe(declared)] = name
		}
	}
}

// WithPublicNames writes internal types by the names that programs know them
// by, so that a line stays the same when a declaration moves.
func WithPublicNames(lines []string, aliases map[string]string) []string {
	qualified := regexp.MustCompile(`\w+\.\w+`)
	publicName := func(name string) string {
		if public, ok := aliases[name]; ok {
			return public
		}
		return name
	}
	var renamed []string
	for _, line := range lines {
		subject, description, _ := strings.Cut(line, " ")
		renamed = append(renamed, subject+" "+qualified.ReplaceAllStringFunc(description, publicName))
	}
	return renamed
}

func publicPackages(t testing.TB) (public []*types.Package) {
	paths := slices.DeleteFunc(GoList(t, "-f", `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`, "./..."),
		regexp.MustCompile(`/(internal|examples)(/|$)`).MatchString)
	compiled := map[string]string{}
	for _, line := range GoList(t, append([]string{"-export", "-f", "{{.ImportPath}}={{.Export}}"}, paths...)...) {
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

// GoList runs "go list" in the root module and returns the lines it prints.
func GoList(t testing.TB, args ...string) []string {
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
