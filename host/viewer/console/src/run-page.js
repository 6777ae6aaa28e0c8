// One run, as it happens.

/** @import { Visit } from "./addresses.js" */
/** @import { Status } from "./types.js" */
import { element, fill } from "../../src/dom.js";
import { counted, number } from "../../src/format.js";
import { activityView } from "./activity.js";
import { runAddress } from "./addresses.js";
import { Cards } from "./cards.js";
import { Composer } from "./composer.js";
import { button, heading, link, problemBox, showProblem } from "./controls.js";
import { excerpt } from "./excerpt.js";
import { watchInboxCount } from "./inbox-count.js";
import { LiveReply } from "./live-reply.js";
import { openCancel, openDownloads } from "./run-dialogs.js";
import { itemsOf, statusBadge } from "./states.js";
import { followRun } from "./stream.js";
import { Transcript } from "./transcript.js";

const ENDED_STATES = ["idle", "finished", "observed"];
/** A person who has scrolled less than this far from the end is still following it. */
const NEAR_END_PIXELS = 120;
const STEPS_AROUND_LINKED = 2;

/** @param {Status} status */
function factsOf({ agent, parent, step, usage }) {
  const tokens = usage.input + usage.output;
  return [
    parent && element("span", "child of ", link(runAddress(parent), parent)),
    agent && element("bdi", agent),
    element("span", `step ${number(step)}`),
    tokens > 0 && element("span", counted(tokens, "token")),
    usage.cost !== null && element("span", `cost ${number(usage.cost)}`),
  ];
}

class RunPage {
  element = element("div.stack.run");

  #run;
  #session;
  /** @type {number | undefined} The step that the address names, until it has been shown. */
  #linkedStep;
  #isScrollPending = false;
  /** The items that the inbox was last counted for. */
  #itemCount = 0;

  #badge = Object.assign(element("span"), { role: "status" });
  #facts = element("p.facts", "Loading…");
  #cancel = button("Cancel…", () => openCancel(this.element, this.#run));
  #linked = element("div.stack");
  #transcript;
  #cards;
  #liveReply = new LiveReply();
  #activity = element("div.stack");
  #problem = problemBox();
  #composer;
  #reconnect;
  #countInbox;

  /**
   * @param {string} run
   * @param {Visit} visit
   */
  constructor(run, { session, query, signal }) {
    this.#run = run;
    this.#session = session;
    this.#linkedStep = /^\d+$/.test(query.get("step") ?? "") ? Number(query.get("step")) : undefined;
    this.#transcript = new Transcript(run);
    const onAnswer = () => this.#reconnect();
    this.#cards = new Cards(this.#transcript.list, { session, showsRun: false, onAnswer });
    this.#composer = session.rights.includes("run") ? new Composer(run) : undefined;
    this.#cancel.hidden = true;

    const download = button("Download…", () => openDownloads(this.element, run));
    const buttons = element("div.buttons", this.#cancel, download);
    fill(
      this.element,
      element("div.run-head", element("div.run-title", heading(run), this.#badge), this.#facts, buttons),
      [this.#linked, this.#transcript.element, this.#liveReply.element, this.#activity, this.#problem],
      this.#composer?.element,
    );

    this.#countInbox = watchInboxCount(signal);
    this.#reconnect = followRun(run, signal, {
      startingPoint: (status) => this.#transcript.startingPoint(status),
      onRestart: () => this.#transcript.clear(),
      onEvent: (name, data) => this.#handleEvent(name, data),
      onInterruption: () => fill(this.#badge, element("span.badge.plain", "Reconnecting…")),
      onFailure: (error) => this.#handleFailure(error),
    });
  }

  /**
   * @param {string} name
   * @param {any} data
   */
  #handleEvent(name, data) {
    this.#followEnd();
    if (name === "step") {
      this.#transcript.addStep(data);
      this.#liveReply.handleStep(data.step);
    } else if (name === "incident") {
      this.#transcript.addIncident(data);
    } else if (name === "status") {
      this.#handleStatus(data);
    } else if (name === "text" || name === "thinking") {
      // A new connection gets the whole text so far.
      if (!this.#liveReply.add(name, data)) this.#reconnect();
    }
  }

  /** @param {Status} status */
  #handleStatus(status) {
    const items = itemsOf(status);
    fill(this.#problem);
    fill(this.#badge, statusBadge(status));
    fill(this.#facts, factsOf(status));
    const isErrorShown = this.#transcript.latestIncident?.text === status.last_error;
    fill(this.#activity, activityView(status, this.#session, isErrorShown));
    this.#cancel.hidden = !this.#session.rights.includes("run") || ENDED_STATES.includes(status.state);
    this.#composer?.handleStatus(status);
    if (!status.busy) this.#liveReply.clear();
    this.#cards.handleRefresh(items);
    // The steps now say what became of a settled card, and no open card is left for its removal to move.
    if (this.#cards.waiting.length === 0) this.#cards.clearSettled((card) => !card.holdsWork);
    if (items.length !== this.#itemCount) this.#countInbox();
    this.#itemCount = items.length;
    if (this.#linkedStep !== undefined) this.#showLinkedStep(this.#linkedStep);
  }

  /** @param {unknown} error */
  #handleFailure(error) {
    fill(this.#badge, element("span.badge.bad", "Not updating"));
    if (this.#facts.childElementCount === 0) fill(this.#facts);
    this.#liveReply.clear();
    showProblem(this.#problem, error, "This run could not be read.", button("Try again", this.#reconnect));
  }

  /** @param {number} step */
  #showLinkedStep(step) {
    this.#linkedStep = undefined;
    const view = this.#transcript.viewOf(step);
    if (view) {
      view.classList.add("marked");
      view.scrollIntoView({ block: "center" });
      return;
    }
    const around = excerpt(this.#run, Math.max(0, step - STEPS_AROUND_LINKED), step + STEPS_AROUND_LINKED, step);
    fill(this.#linked, element("h2", `Around step ${number(step)}`), around, element("h2", "The latest steps"));
  }

  /** Keeps the end in view through the change that is about to be made, unless that would move a card. */
  #followEnd() {
    if (this.#isScrollPending || this.#linkedStep !== undefined || this.#cards.waiting.length > 0) return;
    const root = document.documentElement;
    if (root.scrollHeight - scrollY - innerHeight > NEAR_END_PIXELS) return;
    this.#isScrollPending = true;
    requestAnimationFrame(() => {
      this.#isScrollPending = false;
      if (!this.element.isConnected) return;
      this.#transcript.dropOldSteps();
      scrollTo(0, root.scrollHeight);
      // A tall card is read from its top.
      const card = this.#cards.waiting[0]?.element;
      const covered = this.element.querySelector(".run-head")?.getBoundingClientRect().bottom ?? 0;
      if (card && card.getBoundingClientRect().top < covered) card.scrollIntoView();
    });
  }
}

/**
 * @param {string} run
 * @param {Visit} visit
 */
export function runPage(run, visit) {
  return [new RunPage(run, visit).element];
}
