// What both JS apps send.

import { createHash } from "node:crypto";

export const IMAGE = process.argv[2];
export const PICTURE = { role: "user", content: [{ type: "image_url", image_url: { url: IMAGE } }] };
export const CAPITALS = { France: "Paris", Norway: "Oslo", Peru: "Lima" };
export const QUESTION = [{ question: "What is this?" }, { history: [{ role: "user", content: "Hi" }] }];
export const SCORES = [
  { name: "relevance", value: 0.75, comment: "Mostly." },
  { name: "polite", value: 1, dataType: "BOOLEAN" },
  { name: "tone", value: "warm", dataType: "CATEGORICAL" },
  { name: "remark", value: "It could be shorter.", dataType: "TEXT" },
  { name: "output", value: "It is a dot.", dataType: "CORRECTION" },
];

export function answerPrompt(tone, labels) {
  const prompt = [
    { role: "system", content: `Answer ${tone}.` },
    { type: "placeholder", name: "history" },
    { role: "user", content: "{{question}}" },
  ];
  const config = { model: "gpt-4o-mini", temperature: 0.2 };
  return { name: "support/answer", type: "chat", prompt, config, labels, commitMessage: `Answer ${tone}` };
}

export function mediaReference(dataUri) {
  const id = createHash("sha256").update(Buffer.from(dataUri.split(",")[1], "base64")).digest("base64url").slice(0, 22);
  return `@@@langfuseMedia:type=image/png|id=${id}|source=base64_data_uri@@@`;
}
