// A chat window with no screen, built on the official clients. It reads commands as lines of JSON,
// and prints all that it holds whenever that changes.
import { createInterface } from "node:readline";
import { HttpAgent } from "@ag-ui/client";
import {
  AbstractChat,
  DefaultChatTransport,
  lastAssistantMessageIsCompleteWithApprovalResponses,
  validateUIMessages,
} from "ai";

const WAIT = { "X-Wait-For-Tasks": "true" };

// What useChat does, with plain fields in the place of React's state.
function aiSdk({ url, id, headers }) {
  const state = {
    status: "ready",
    messages: [],
    pushMessage: (message) => state.messages.push(structuredClone(message)),
    popMessage: () => state.messages.pop(),
    replaceMessage: (at, message) => (state.messages[at] = structuredClone(message)),
    snapshot: (value) => structuredClone(value),
  };
  let staff = false;
  const chat = new (class extends AbstractChat {})({
    id,
    state,
    transport: new DefaultChatTransport({ api: url, headers }),
    sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses,
    onData: (part) => (staff = part.data.staff),
    onToolCall: () => console.warn("The window was asked to run a tool."),
  });
  return {
    read: () => ({
      messages: chat.messages,
      busy: ["submitted", "streaming"].includes(chat.status),
      error: chat.error?.message,
      staff,
    }),
    say: ({ text, file }) => {
      const part = file && { type: "file", filename: file.name, mediaType: file.type };
      const files = file && [{ ...part, url: `data:${file.type};base64,${file.data}` }];
      return chat.sendMessage({ text, files });
    },
    answer: async ({ answers }) => {
      for (const [id, given] of Object.entries(answers)) {
        const reason = typeof given === "string" ? given : undefined;
        await chat.addToolApprovalResponse({ id, approved: given !== false, reason });
      }
    },
    load: async () => {
      const messages = await (await fetch(`${url}/${id}/messages`, { headers })).json();
      chat.messages = messages.length ? await validateUIMessages({ messages }) : [];
      await chat.resumeStream();
    },
    wait: () => chat.resumeStream({ headers: WAIT }),
    leave: () => chat.stop(),
  };
}

function agUi({ url, id, headers }) {
  const agent = new HttpAgent({ url, threadId: id, headers });
  let error;
  let staff = false;
  agent.subscribe({
    onRunErrorEvent: ({ event }) => void (error = event.message),
    onCustomEvent: ({ event }) => void (staff = event.value.staff),
  });
  const run = (parameters, more = {}) => {
    error = undefined;
    agent.headers = { ...headers, ...more };
    return agent.runAgent(parameters).catch((failure) => (error = failure.message));
  };
  return {
    read: () => ({
      messages: agent.messages,
      interrupts: agent.pendingInterrupts,
      busy: agent.isRunning,
      error,
      staff,
    }),
    say: ({ text, file }) => {
      const source = file && { type: "data", value: file.data, mimeType: file.type };
      const part = file && { type: "document", source, metadata: { filename: file.name } };
      const content = file ? [{ type: "text", text }, part] : text;
      agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
      const resume = agent.pendingInterrupts.map(({ id }) => ({ interruptId: id, status: "cancelled" }));
      return run({ resume });
    },
    answer: ({ answers }) => {
      const resume = Object.entries(answers).map(([interruptId, given]) => {
        const payload = typeof given === "boolean" ? { approved: given } : given;
        return { interruptId, status: "resolved", payload };
      });
      return run({ resume });
    },
    load: () => run(),
    wait: () => run({}, WAIT),
    leave: () => agent.abortRun(),
  };
}

const warnings = [];
console.warn = (...words) => warnings.push(words.join(" "));
console.error = () => {};

let window;
let done = 0;
let printed;
setInterval(() => {
  const now = JSON.stringify({ ...window?.read(), done, warnings });
  if (now !== printed) console.log((printed = now));
}, 10).unref();

for await (const line of createInterface({ input: process.stdin })) {
  const command = JSON.parse(line);
  if (command.do === "open") {
    await window?.leave();
    window = { "ai-sdk": aiSdk, "ag-ui": agUi }[command.protocol](command);
    done += 1;
  } else {
    Promise.resolve(window[command.do](command))
      .catch((failure) => warnings.push(String(failure)))
      // An approval's request begins a moment after its command has returned.
      .then(() => setImmediate(() => (done += 1)));
  }
}
process.exit();
