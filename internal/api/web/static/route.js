// The page's state is the fragment, #/view?name=value, which the browser never sends to a server.

export function currentRoute() {
  const [, view, query] = location.hash.match(/^#\/(\w+)\??(.*)$/) ?? [];
  return { view, params: Object.fromEntries(new URLSearchParams(query)) };
}

export function withoutBlanks(params) {
  return Object.fromEntries(Object.entries(params).filter(([, value]) => value !== undefined && value !== ''));
}

export function href(view, params = {}) {
  const query = new URLSearchParams(withoutBlanks(params)).toString();
  return `#/${view}${query && `?${query}`}`;
}

// Going to the current address loads it again.
export function go(address) {
  if (address === location.hash) dispatchEvent(new HashChangeEvent('hashchange'));
  else location.hash = address;
}
