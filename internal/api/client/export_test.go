package client

func (c *Client) LimitAttempts(attempts uint) { c.limit.Attempts = attempts }

func (c *Client) PostURL() string { return c.transport.(*poster).endpoint.String() }
