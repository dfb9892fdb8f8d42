// Runs in a task's page before its own scripts, and makes the part below the goal a phone's screen.
// Boxes are left, top, right, bottom, in the page's pixels from the corner of the window.
window.phone = (() => {
  const STILL = `
    * { caret-color: transparent !important; transition: none !important; animation: none !important; }
    input:not([type=checkbox], [type=radio]):focus, textarea:focus { outline: auto !important; }
    #reward-display, #click-canvas { display: none; }
    #query { visibility: hidden; }`;
  const LEGIBLE = 0.8; // the share of its height at which a thing counts as shown
  let screen;

  // An accessibility tree, too, calls whatever listens for a click clickable.
  const listening = new WeakSet();
  const listen = EventTarget.prototype.addEventListener;
  EventTarget.prototype.addEventListener = function (type, ...rest) {
    if (type === "click" && this) listening.add(this);
    return listen.call(this, type, ...rest);
  };

  const isField = (node) => node.matches("textarea, input:not([type=checkbox], [type=radio])");
  const switchOf = (node) => node.querySelector(":scope:is(label) > input:is([type=checkbox], [type=radio])");
  const isControl = (node) =>
    listening.has(node) || node.matches("a[href], button, option") || isField(node) || !!switchOf(node);
  const scrolls = (node) =>
    node.scrollHeight > node.clientHeight + 2 &&
    (node === document.scrollingElement || /auto|scroll/.test(getComputedStyle(node).overflowY));

  const edges = ({ left, top, right, bottom }) => [left, top, right, bottom];
  const shared = (a, b) => a.map((edge, side) => (side < 2 ? Math.max : Math.min)(edge, b[side]));
  const joined = (a, b) => a.map((edge, side) => (side < 2 ? Math.min : Math.max)(edge, b[side]));

  // What the screen and the lists around a node let be seen.
  function opening(node) {
    if (node === document.body) return screen;
    const clips = getComputedStyle(node).overflowY !== "visible";
    return clips ? shared(opening(node.parentElement), edges(node.getBoundingClientRect())) : opening(node.parentElement);
  }

  // The part of a box that shows, or null if that is too little or lies under something else.
  function shown(box, node, least = LEGIBLE) {
    const [left, top, right, bottom] = shared(box, opening(node));
    if (right <= left || bottom - top <= least * (box[3] - box[1])) return null;
    return node.contains(document.elementFromPoint((left + right) / 2, (top + bottom) / 2)) ? [left, top, right, bottom] : null;
  }

  // A text node's words, as a line for each row that they fill.
  function lines(text) {
    const found = [], range = document.createRange();
    for (const word of text.data.matchAll(/\S+/g)) {
      range.setStart(text, word.index);
      range.setEnd(text, word.index + word[0].length);
      const box = edges(range.getBoundingClientRect()), last = found.at(-1);
      if (last?.box[1] === box[1]) Object.assign(last, { box: joined(last.box, box), text: `${last.text} ${word[0]}` });
      else found.push({ box, text: word[0] });
    }
    return found.map((line) => ({ ...line, box: shown(line.box, text.parentElement) })).filter((line) => line.box);
  }

  const isInnermost = (node) => isControl(node) && ![...node.querySelectorAll("*")].some(isControl);
  // A plain control is one element, with its words. One that is laid out in parts has them as its children.
  const isLeaf = (node) => isInnermost(node) && !node.querySelector("div");

  function described(node) {
    const field = isField(node), hint = node.getAttribute("aria-label") || node.title;
    const masked = node.type === "password", words = isLeaf(node) ? node.innerText.trim() : "";
    const box = [node, switchOf(node) ?? node].map((part) => edges(part.getBoundingClientRect())).reduce(joined);
    return {
      box: shown(box, node, isInnermost(node) && !field ? LEGIBLE : 0),
      text: masked ? "•".repeat(node.value.length) : field ? node.value || node.placeholder : hint || words,
      described: masked || !!hint,
      clickable: isControl(node),
      scrollable: scrolls(node),
      editable: field,
      focused: field && node === document.activeElement,
      checked: switchOf(node)?.checked ?? null,
      selected: node.selected || !!node.closest("[role=tab][aria-selected=true]"),
      name: node.id || node.className || node.localName,
    };
  }

  function elements(node) {
    if (node.nodeType === Node.TEXT_NODE) return lines(node);
    if (node.nodeType !== Node.ELEMENT_NODE || node.id === "query" || !node.getClientRects().length) return [];
    const own = isControl(node) || scrolls(node) ? [described(node)].filter((each) => each.box) : [];
    return isLeaf(node) ? own : [...own, ...[...node.childNodes].flatMap(elements)];
  }

  // An icon is fetched only once a style shows it, and has no width until then.
  const fetched = new Set();
  async function icons() {
    const styles = [...document.body.querySelectorAll("*")].map((node) => getComputedStyle(node));
    const named = styles.flatMap((style) => [...`${style.content}${style.backgroundImage}`.matchAll(/url\("(.*?)"\)/g)]);
    const fresh = named.map((match) => match[1]).filter((address) => !fetched.has(address) && fetched.add(address));
    await Promise.allSettled(fresh.map((src) => Object.assign(new Image(), { src }).decode()));
    if (fresh.length) await new Promise(requestAnimationFrame);
  }

  return {
    start(seed, box) {
      screen = box;
      document.head.append(Object.assign(document.createElement("style"), { textContent: STILL }));
      document.body.spellcheck = false;
      if (window.jQuery) jQuery.fx.off = true;
      core.EPISODE_MAX_TIME = 2 ** 31 - 1; // the longest timer
      Math.seedrandom(seed);
      core.startEpisodeReal();
      return core.getUtterance();
    },

    async look() {
      if (WOB_DONE_GLOBAL) return { reward: WOB_RAW_REWARD_GLOBAL };
      await icons();
      const page = scrolls(document.scrollingElement) ? [{ box: screen, scrollable: true }] : [];
      return { elements: [...page, ...[...document.body.children].flatMap(elements)] };
    },

    find(selector) {
      return [...document.querySelectorAll(selector)]
        .filter((node) => node.getClientRects().length)
        .map((node) => ({
          ...described(node),
          text: isField(node) ? node.value : node.innerText.trim(),
          above: node.getBoundingClientRect().top < opening(node)[1],
        }));
    },

    texts: (selector) => [...document.querySelectorAll(selector)].map((node) => node.textContent),

    // Many dialects cannot say where a swipe starts, so one that begins beside a list moves it too.
    swipe(start, end) {
      const under = [start, end].flatMap((point) => document.elementsFromPoint(...point));
      under.find(scrolls)?.scrollBy(0, start[1] - end[1]);
    },

    // Whether a field has the focus. What is typed will replace its text.
    selectField() {
      const field = document.activeElement;
      return isField(field) && (field.select(), true);
    },
  };
})();
