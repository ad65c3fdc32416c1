// The URL fragment, such as #topic/3?relevance=0.4, holds the view and the state of its controls.

function parseFragment(fragment = location.hash) {
  const [path, query] = fragment.slice(1).split(/\?(.*)/s);
  const [name, ...segments] = path.replace(/\/$/, "").split("/");
  const indices = segments.map((segment) => (/^\d+$/.test(segment) ? Number(segment) : NaN));
  return { path, name, indices, parameters: Object.fromEntries(new URLSearchParams(query)) };
}

// Parameters without a value are omitted.
function formatFragment(path, parameters = {}) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value != null && value !== ""));
  return query.size ? `#${path}?${query}` : `#${path}`;
}

function replaceHistoryEntry(state, fragment = location.hash) {
  try {
    history.replaceState(state, "", location.href.split("#")[0] + fragment);
  } catch (error) {
    if (error.name !== "SecurityError") throw error; // browsers limit the rate of history updates
  }
}

// The last state of the controls of each view, which a link to that view inherits.
const inheritedParameters = { overview: {}, topic: {} };

// Store the state of a control in the URL, without a new history entry.
function updateParameters(changes) {
  const { path, parameters } = parseFragment();
  replaceHistoryEntry(history.state, formatFragment(path, { ...parameters, ...changes }));
}

const clamp = (value, minimum, maximum) => Math.max(minimum, Math.min(value, maximum));
