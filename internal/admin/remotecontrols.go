package admin

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
)

// AddControl makes a control. With the same idempotencyKey, unless that is
// empty, a second call makes no second one.
func (c *Remote) AddControl(ctx context.Context, wanted NewControl, idempotencyKey string) (*ChangedControl, error) {
	body, err := json.Marshal(wanted)
	if err != nil {
		return nil, err
	}
	return c.changeControl(ctx, exchange{method: http.MethodPost, target: c.base.JoinPath("v1/controls"), body: body, idempotencyKey: idempotencyKey})
}

// RevokeControl ends a control.
func (c *Remote) RevokeControl(ctx context.Context, id string) (*ChangedControl, error) {
	return c.changeControl(ctx, exchange{method: http.MethodDelete, target: c.base.JoinPath("v1/controls", url.PathEscape(id))})
}

func (c *Remote) changeControl(ctx context.Context, e exchange) (*ChangedControl, error) {
	changed := new(ChangedControl)
	e.timeout = remoteTimeout
	e.answer = changed
	e.isAnswer = func() bool { return changed.ID != "" }
	return changed, c.send(ctx, e)
}

// Controls lists controls, with the parameters of GET /v1/controls.
func (c *Remote) Controls(ctx context.Context, parameters url.Values) (*ControlList, error) {
	list := new(ControlList)
	target := c.base.JoinPath("v1/controls")
	target.RawQuery = parameters.Encode()
	return list, c.send(ctx, exchange{
		method:   http.MethodGet,
		target:   target,
		timeout:  remoteTimeout,
		answer:   list,
		isAnswer: func() bool { return list.Controls != nil },
	})
}
