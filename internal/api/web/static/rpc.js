// Calls the read methods over POST rpc.

// A Problem is a failure with advice for the reader. Only a passing one is worth another try.
export class Problem extends Error {
  constructor(message, advice, passing = false) {
    super(message);
    Object.assign(this, { advice, passing });
  }
}

const unknownToken = 'That token was not accepted. It may have expired. If the server made its own and has restarted since, use the new one.';
const wrongScope = 'That token may record but not read. Enter a read token.';

// caller returns call(method, params), which gives the payload or throws. It tells refused of a token that is no good.
export function caller(token, signal, refused) {
  const refuse = (reason) => {
    if (!signal.aborted) refused(reason);
    return new Problem(reason);
  };
  // fetch throws on what no header can hold. Such a token is wrong, and the server is the one to say so.
  const authorization = `Bearer ${token.replace(/[^!-~]/g, '?')}`;
  return async (method, params) => {
    const response = await fetch('rpc', {
      method: 'POST',
      headers: { Authorization: authorization, 'Content-Type': 'application/json' },
      body: JSON.stringify({ type: 'req', id: 'page', method, params }),
      redirect: 'error',
      signal,
    }).catch(() => {
      throw new Problem('The server did not answer.', 'Check that auditlake is running and that you are online.', true);
    });
    const { ok, payload, error } = await response.json().catch(() => ({}));
    if (ok) return payload;
    if (response.status === 401) throw refuse(unknownToken);
    if (error?.code === 'FORBIDDEN') throw refuse(wrongScope);
    if (error?.code === 'INVALID_REQUEST') throw Object.assign(new Problem('The server refused this request', error.message), { origins: error.details?.origins });
    if (error) throw new Problem(error.message, 'If this goes on, read the server’s log and run auditlake verify.', true);
    throw new Problem(`The answer, with status ${response.status}, was not from auditlake.`, 'Check the proxy or gateway in front of it.', true);
  };
}
