// The addresses of views, such as #/usage?by=plan. A view shows only what its
// address says, so that an address can be kept, shared and gone back to.

/** @returns {{view: string, parameters: URLSearchParams}} */
export function currentRoute() {
  const [, view = "", query = ""] = /^#\/([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  return { view, parameters: new URLSearchParams(query) };
}

/** Leaves out the values that are empty. @param {Record<string, string>} values */
export const queryOf = (values) => new URLSearchParams(Object.entries(values).filter(([, value]) => value !== ""));

/** @param {string} view @param {Record<string, string>} values */
export function addressOf(view, values) {
  const query = queryOf(values);
  return query.size > 0 ? `#/${view}?${query}` : `#/${view}`;
}

/** @param {HTMLFormElement} form */
const fieldsOf = (form) => /** @type {NodeListOf<HTMLInputElement|HTMLSelectElement>} */ (form.querySelectorAll("[name]"));

/** @param {HTMLFormElement} form @returns {Record<string, string>} */
const valuesOf = (form) => Object.fromEntries([...fieldsOf(form)].map((field) => [field.name, field.value.trim()]));

/**
 * Fills a form from an address, and returns its values. A choice that the form lacks becomes its first.
 * @param {HTMLFormElement} form
 * @param {URLSearchParams} parameters
 */
export function fill(form, parameters) {
  for (const field of fieldsOf(form)) {
    field.value = parameters.get(field.name) ?? "";
    if (field instanceof HTMLSelectElement && field.selectedIndex < 0) field.selectedIndex = 0;
  }
  return valuesOf(form);
}

/** Has a form go to the address of its values. @param {HTMLFormElement} form @param {string} view */
export function submitTo(form, view) {
  form.onsubmit = (event) => {
    event.preventDefault();
    const before = location.href;
    location.hash = addressOf(view, valuesOf(form));
    // Sending the same values again asks for fresh figures.
    if (location.href === before) dispatchEvent(new HashChangeEvent("hashchange"));
  };
}
