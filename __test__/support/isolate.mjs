// Imported first by whatever talks to a model, so that nothing of the machine's own keys or endpoints is used.
for (const name of Object.keys(process.env)) {
  if (/^(OPENAI|ANTHROPIC|AZURE_OPENAI|GEMINI|GOOGLE_GENERATIVE|OTEL|LANGSMITH|LANGCHAIN)_/.test(name)) {
    delete process.env[name]
  }
}
process.env.DO_NOT_TRACK = '1'
