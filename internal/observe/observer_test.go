package observe

import (
	"reflect"
	"slices"
	"testing"
)

// emit calls the Emit function that belongs to field i of o with a zero event.
func emit(o *Observer, i int) {
	f := reflect.ValueOf([]any{EmitRequest, EmitDecision, EmitTokens, EmitStore, EmitBreaker, EmitReload, EmitRetry, EmitFallback, EmitCache}[i])
	f.Call([]reflect.Value{reflect.ValueOf(o), reflect.Zero(f.Type().In(1))})
}

func TestEveryEventReachesJoinedObserversInOrder(t *testing.T) {
	for i := range reflect.TypeFor[Observer]().NumField() {
		var got []string
		listen := func(name string) *Observer {
			o := new(Observer)
			field := reflect.ValueOf(o).Elem().Field(i)
			field.Set(reflect.MakeFunc(field.Type(), func([]reflect.Value) []reflect.Value {
				got = append(got, name)
				return nil
			}))
			return o
		}
		emit(nil, i)
		emit(new(Observer), i)
		emit(Join(listen("first"), nil, new(Observer), listen("second")), i)
		if !slices.Equal(got, []string{"first", "second"}) {
			t.Errorf("%s reached %v", reflect.TypeFor[Observer]().Field(i).Name, got)
		}
	}
}

func TestJoiningNothingGivesNoObserver(t *testing.T) {
	if o := Join(nil, nil); o != nil {
		t.Errorf("got %+v, want nil", o)
	}
}
