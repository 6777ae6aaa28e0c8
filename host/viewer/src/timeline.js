// The list of steps. Only one page of it is ever in the document, so a long run costs no more to show.

/** @import { SignedDecision, Verdict } from "reseal" */
/** @import { Place } from "./address.js" */
/** @import { Story } from "./story.js" */
/** @import { Passage, Topic } from "./types.js" */
import { addressedStep, isSamePlace, nameOf, placeNamed, setAddress } from "./address.js";
import { byId, controlById, element, fill, stepLink } from "./dom.js";
import { entryView } from "./entry.js";
import { causeOf, counted, number } from "./format.js";
import { showMemory, showPanels } from "./panels.js";
import { QUERY_CHARACTERS_MAX, patternFor } from "./pattern.js";
import { isInView, scrollUnderToolbar } from "./scrolling.js";
import { readAhead, search } from "./search.js";
import { describeSignature } from "./signatures.js";

/** @typedef {{text: string, topic: Topic | "", pattern?: RegExp, problem?: string}} Query */

const PAGE_STEPS = 100;

/** @param {Story} story */
function placesIn(story) {
  return story.steps.map((_, at) => ({ story, at }));
}

/** @param {Place} place */
function entryOf(place) {
  return byId(`step-${nameOf(place)}`);
}

export class Timeline {
  #top;
  /** The chain on show: the run's own, or a child's. */
  #story;
  /** @type {Place[]} The steps of that chain. During a search, those that match, in it and in its children. */
  #listed;
  #page = 0;
  /** @type {Query | undefined} The search that `#listed` answers. */
  #query;
  /** @type {(Place & {pattern?: RegExp}) | undefined} The step that the reader went to, and the match it was kept for. */
  #current;
  #searching = new AbortController();
  /** @type {Map<string, Passage>} By the name of a step, such as `3`. */
  #doubts = new Map();
  /** @type {Map<string, Passage>} By the name of a decision's step, such as `3` or `12/3`. */
  #signatures = new Map();

  /** @param {Story} story */
  constructor(story) {
    this.#top = this.#story = story;
    this.#listed = placesIn(story);
    byId("search").oninput = byId("topic").onchange = () => this.#search();
    byId("earlier").onclick = () => this.#turnTo(this.#page - 1);
    byId("later").onclick = () => this.#turnTo(this.#page + 1);
    byId("latest").onclick = () => this.#goToEnd();
    byId("jump").onchange = () => this.#jump();
    // Enter on a number that has not changed is no change to the browser.
    byId("jump").onkeydown = ({ key }) => void (key === "Enter" && this.#jump());
    window.onhashchange = () => this.#followAddress();
    // A link to the step that the address already names changes no hash.
    document.onclick = ({ target }) => {
      const link = target instanceof Element ? target.closest("a") : null;
      if (addressedStep() && link?.hash === location.hash) this.#followAddress();
    };
    showPanels(story);
    this.#draw();
    if (addressedStep()) this.#followAddress();
  }

  get #lastPage() {
    return Math.max(0, Math.ceil(this.#listed.length / PAGE_STEPS) - 1);
  }

  get #shown() {
    return this.#listed.slice(this.#page * PAGE_STEPS, (this.#page + 1) * PAGE_STEPS);
  }

  /**
   * Flags the steps that verification could not vouch for.
   * @param {Verdict} verdict
   */
  flag({ unchecked, divergence }) {
    const text = "This step is unaltered, but the page could not work it out again.";
    for (const step of unchecked) this.#doubts.set(String(step), { label: "Only hash-checked", tone: "warn", text });
    if (divergence) {
      const { step, field, recorded, replayed } = divergence;
      const label = "This step does not follow from its event";
      const difference = `${field}: recorded ${recorded}, replayed ${replayed}`;
      this.#doubts.set(String(step), { label, tone: "bad", text: difference, code: true });
    }
    this.#redraw(this.#doubts);
  }

  /**
   * Says at each signed decision which key signed it.
   * @param {SignedDecision[]} decisions
   */
  addSignatures(decisions) {
    for (const decision of decisions) {
      const name = [...decision.path, decision.step].join("/");
      this.#signatures.set(name, { label: "Signature", ...describeSignature(decision) });
    }
    this.#redraw(this.#signatures);
  }

  /** Reads every entry in the background, so that the first search is as quick as the next. */
  readAhead() {
    return readAhead(this.#story, this.#searching.signal);
  }

  async #search() {
    this.#searching.abort();
    const { signal } = (this.#searching = new AbortController());
    const text = controlById("search").value.trim();
    const topic = /** @type {Topic | ""} */ (controlById("topic").value);
    if (text.length > QUERY_CHARACTERS_MAX) {
      this.#showCount();
      return fill(
        byId("notice"),
        `Not searched: the text has more than ${counted(QUERY_CHARACTERS_MAX, "character")}.`,
      );
    }
    // A space at either end changes nothing, and must not lose the reader's place.
    if (text === (this.#query?.text ?? "") && topic === (this.#query?.topic ?? "")) return this.#showCount();
    const query = text || topic ? { text, topic, pattern: patternFor(text) } : undefined;
    const kept = this.#matchToKeep(text, topic);
    byId("timeline").ariaBusy = "true";
    fill(byId("count"), "Searching…");
    const { places, problems } = query
      ? await search(this.#story, query, signal)
      : { places: placesIn(this.#story), problems: [] };
    if (signal.aborted) return;

    [this.#listed, this.#query, this.#page] = [places, query && { ...query, problem: problems[0] }, 0];
    if (kept && (!query || places.some((place) => isSamePlace(place, kept)))) {
      if (!query) setAddress(kept, { isNewEntry: kept.story !== this.#story });
      this.#goTo(kept, { mustDraw: true });
    } else {
      this.#setCurrent(undefined);
      this.#draw();
      this.#scrollToStart();
    }
  }

  /**
   * The match that the reader is looking at, if the new search only takes something away from the old one.
   * @param {string} text
   * @param {string} topic
   */
  #matchToKeep(text, topic) {
    const old = this.#query;
    if (!old || !old.text.includes(text) || (topic !== "" && topic !== old.topic)) return undefined;
    const inView = this.#shown.filter((place) => isInView(entryOf(place)));
    const current = this.#current;
    if (current && inView.some((place) => isSamePlace(place, current))) {
      // As a word is deleted letter by letter, the whole word stays marked.
      return { ...current, pattern: current.pattern ?? old.pattern };
    }
    const first = inView[0] ?? this.#shown[0];
    return first && { ...first, pattern: old.pattern };
  }

  #jump() {
    const { value } = controlById("jump");
    const place = value === "" ? undefined : this.#find(this.#story.path + value);
    if (!place) return;
    setAddress(place, { isNewEntry: true });
    this.#goTo(place);
  }

  #followAddress() {
    const name = addressedStep();
    if (name === undefined) return this.#returnToRun();
    const place = this.#find(name);
    if (!place) return;
    this.#goTo(place);
    entryOf(place).focus({ preventScroll: true });
  }

  /** Shows what an address with no step stands for. From inside a child, that is the step that leads to the child. */
  #returnToRun() {
    let child = this.#story;
    while (child.parent?.story.parent) child = child.parent.story;
    if (child.parent) return this.#goTo(child.parent);
    // The browser scrolls back to where the reader was, which was on the first page.
    this.#setCurrent(undefined);
    if (this.#page === 0) return;
    this.#page = 0;
    this.#draw();
  }

  /** @param {string} name */
  #find(name) {
    try {
      return placeNamed(this.#top, name);
    } catch (error) {
      fill(byId("notice"), `Step ${name} cannot be shown: ${causeOf(error)}.`);
    }
  }

  /**
   * Goes to a step, and drops a search that would hide it.
   * @param {Place & {pattern?: RegExp}} place
   */
  #goTo(place, { mustDraw = false } = {}) {
    let position = this.#listed.findIndex((listed) => isSamePlace(listed, place));
    const isListed = position >= 0;
    if (!isListed) {
      this.#listAll(place.story);
      position = place.at;
    }
    const page = Math.floor(position / PAGE_STEPS);
    this.#setCurrent(place);
    // To draw the same page again would close the folds that the reader has opened.
    if (mustDraw || !isListed || page !== this.#page) {
      this.#page = page;
      this.#draw();
    }
    this.#showNotice();
    scrollUnderToolbar(entryOf(place));
    const mark = place.pattern && entryOf(place).querySelector("mark");
    if (mark && !isInView(mark)) mark.scrollIntoView({ block: "center" });
  }

  /** @param {Story} story */
  #listAll(story) {
    this.#searching.abort();
    controlById("search").value = controlById("topic").value = "";
    controlById("search").placeholder = story.parent ? "Search this child" : "Search the run";
    if (story !== this.#story) showPanels(story);
    [this.#story, this.#listed, this.#query] = [story, placesIn(story), undefined];
  }

  /** @param {(Place & {pattern?: RegExp}) | undefined} place */
  #setCurrent(place) {
    this.#current = place;
    byId("timeline").querySelector(".current")?.classList.remove("current");
    if (place) entryOf(place)?.classList.add("current");
    const own = place?.story === this.#story ? place : undefined;
    controlById("jump").value = own ? String(own.story.steps[own.at].checkpoint.step) : "";
    showMemory(this.#story, own?.at);
  }

  /** @param {number} page */
  #turnTo(page) {
    const first = this.#listed[page * PAGE_STEPS];
    setAddress(first, { isNewEntry: false });
    this.#goTo(first);
  }

  #goToEnd() {
    const last = this.#listed.at(-1);
    if (!last) return;
    setAddress(last, { isNewEntry: true });
    this.#goTo(last);
  }

  #scrollToStart() {
    if (byId("run").getBoundingClientRect().top < 0) byId("run").scrollIntoView();
  }

  /** @param {Place} place */
  #entry(place) {
    const name = nameOf(place);
    const isCurrent = isSamePlace(place, this.#current);
    const pattern = (isCurrent && this.#current?.pattern) || this.#query?.pattern;
    const notes = { doubt: this.#doubts.get(name), signature: this.#signatures.get(name) };
    const view = entryView(place.story, place.at, { pattern, ...notes, isInChild: place.story !== this.#story });
    view.classList.toggle("current", isCurrent);
    return view;
  }

  /** @param {Map<string, unknown>} names */
  #redraw(names) {
    for (const place of this.#shown) {
      if (names.has(nameOf(place))) entryOf(place).replaceWith(this.#entry(place));
    }
  }

  #draw() {
    const entries = this.#shown.map((place) => this.#entry(place));
    fill(byId("timeline"), entries.length > 0 ? entries : element("li.quiet", "No step matches."));
    this.#showCount();
  }

  /** Replaces any earlier notice. One about a child that the search could not read stays as long as the search does. */
  #showNotice() {
    fill(byId("notice"), this.#query?.problem && `Not searched: ${this.#query.problem}`);
  }

  #showCount() {
    this.#showNotice();
    const { parent, name, steps } = this.#story;
    const own = this.#listed.filter(({ story }) => story === this.#story).length;
    fill(
      byId("count"),
      own < steps.length && `${number(own)} of `,
      counted(steps.length, "step"),
      own < this.#listed.length && `, and ${number(this.#listed.length - own)} in children`,
      this.#lastPage > 0 && `, page ${this.#page + 1} of ${this.#lastPage + 1}`,
      parent && [` · child ${name}: `, stepLink(nameOf(parent), "back to its parent")],
    );
    controlById("earlier").disabled = this.#page === 0;
    controlById("later").disabled = this.#page === this.#lastPage;
    byId("timeline").ariaBusy = "false";
  }
}
