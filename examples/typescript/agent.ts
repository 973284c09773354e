// An agent that Strop steers with no package of Strop's: OpenFeature fetches the strategy, OpenTelemetry reports the run.
//
//   strop policy set --agent maths --auto-apply
//   strop experiment start prompts terse careful --agent maths --config 'careful={"instructions": "Check your sum."}'
//   strop serve &
//   npm install && npm start

import { OpenTelemetry } from "@ai-sdk/otel";
import { OFREPProvider } from "@openfeature/ofrep-provider";
import { OpenFeature } from "@openfeature/server-sdk";
import { trace } from "@opentelemetry/api";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { BatchSpanProcessor, NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import { generateText, registerTelemetry } from "ai";
import { MockLanguageModelV4 } from "ai/test";

const AGENT = "maths";
const MOST_RUNS = 5_000;
const url = process.env.STROP_URL ?? "http://127.0.0.1:8000";
const headers: Record<string, string> = process.env.STROP_TOKEN ? { Authorization: `Bearer ${process.env.STROP_TOKEN}` } : {};

const tracing = new NodeTracerProvider({
  spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter({ url: `${url}/v1/traces`, headers }))],
});
tracing.register();
registerTelemetry(new OpenTelemetry());
await OpenFeature.setProviderAndWait(new OFREPProvider({ baseUrl: url, headers: Object.entries(headers) }));
const flags = OpenFeature.getClient();

// Stands in for a real model: it adds well only when it is told to check.
const model = new MockLanguageModelV4({
  doGenerate: async ({ prompt }) => {
    const text = JSON.stringify(prompt);
    const [a, b] = text.match(/(\d+) \+ (\d+)/)!.slice(1).map(Number);
    const isRight = Math.random() < (text.includes("Check") ? 0.95 : 0.4);
    return {
      content: [{ type: "text", text: String(isRight ? a + b : a + b + 1) }],
      finishReason: { unified: "stop", raw: "stop" },
      usage: {
        inputTokens: { total: 20, noCache: 20, cacheRead: 0, cacheWrite: 0 },
        outputTokens: { total: 2, text: 2, reasoning: 0 },
      },
      warnings: [],
    };
  },
});

async function run(a: number, b: number) {
  // The flag is the slot. Its variant is the strategy, and its value is the strategy's config.
  const flag = await flags.getObjectDetails<{ instructions?: string }>("default", {}, { agent: AGENT });
  // The metadata says how the strategy was drawn. Without it on the span, the run is no evidence.
  const attributes = { "strop.agent": AGENT, ...flag.flagMetadata };
  await trace.getTracer(AGENT).startActiveSpan("add", { attributes }, async (span) => {
    try {
      const instructions = flag.value.instructions ?? "Answer with a number.";
      const { text } = await generateText({ model, instructions, prompt: `${a} + ${b}` });
      span.setAttribute("strop.success", Number(text) === a + b);
    } catch (error) {
      span.setAttributes({ "strop.success": false, "strop.error": String(error) });
    } finally {
      span.end();
    }
  });
  return flag;
}

for (let count = 1; count <= MOST_RUNS; count++) {
  const flag = await run(count, 2 * count);
  if (flag.reason !== "SPLIT") {
    console.log(flag.errorMessage ?? `After ${count} runs, every run gets the strategy ${flag.variant}.`);
    break;
  }
  if (count % 25 === 0) {
    await tracing.forceFlush();
    await new Promise((resolve) => setTimeout(resolve, 200));
  }
}
await tracing.shutdown();
