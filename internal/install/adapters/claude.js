
const recall = 'mcp__compactx__recall'

const claudeHost = $ => ({
  write: (path, text) => $.fs.write(path, text),
  async *run(argv, input) {
    for await (const {stream, text} of $.process.spawn({argv, input})) if (stream === 'stdout') yield text
  },
  async complete({system, prompt, max_tokens}) {
    const {text, usage, reason, error, status} = await $.model.complete({model: settings.model, system, prompt, maxTokens: max_tokens, effort: 'low'})
    if (reason && reason !== 'empty-reply') return {error: error ?? reason, status}
    return {text, usage: {input: usage.input_tokens, cache_read: usage.cache_read_input_tokens, cache_write: usage.cache_creation_input_tokens, output: usage.output_tokens}}
  },
})

export function register(on) {
  on('session.start', async ($, e, next) => {
    const {description, parameters} = settings.tools.recall
    await $.tool.register({name: 'recall', description, inputSchema: parameters, isDeferred: false, isReadOnly: true, isConcurrencySafe: true})
    return next(e)
  })

  on('tool.call', {tool: 'mcp__compactx__recall'}, async ($, e) => {
    const args = Object.fromEntries(Object.keys(settings.tools.recall.parameters.properties).map(name => [name, e[name]]))
    const {text, failure} = await ask(claudeHost($), 'recall', {log: (await $.session.info()).transcriptPath, subagent: e.agentId, arguments: args})
    return failure ? {deny: failure} : {result: text}
  })

  on('session.compact', async ($, e, next) => {
    if (e.trigger === 'precompute') return {skip: 'compactx compacts when it is needed.'}
    const {checkpoint, skip, failure} = await ask(claudeHost($), 'compact', {
      log: (await $.session.info()).transcriptPath, subagent: e.agentId, records: e.messages.map(row => row.handle), recall,
      automatic: e.trigger === 'auto', focus: e.instructions, window: (await $.session.usage()).context.window,
      summarizer: settings.model && {name: settings.model},
    })
    if (skip) return {skip}
    // A compaction redraws the transcript, so the line is put there afterwards. A failure is also told at once.
    const tell = text => void $.clock.after(300, () => $.ui.log(text))
    if (failure) {
      $.ui.log(fallingBack(failure))
      return next(e).finally(() => tell(fallingBack(failure)))
    }
    tell(checkpoint.notice)
    const rows = new Map(e.messages.map(row => [row.handle, row]))
    const user = text => ({role: 'user', text, toolUses: []})
    const tail = checkpoint.tail.map(({id, unbind, text}) => (!id ? user(text) : unbind ? {...rows.get(id), handle: undefined} : rows.get(id)))
    return {messages: [user(checkpoint.text), ...tail], tokensBefore: checkpoint.tokens_before, tokensAfter: checkpoint.tokens_after}
  })
}
