
export const name = 'compactx'
export const inject = ['commands', 'llm', 'sessionPersistence', 'sessions', 'tools']

export function apply(ctx) {
  const typed = new Map() // what each session's /compact in progress was given, and what to add to its answer
  const logOf = async session => (await ctx.sessions.flush(session), ctx.sessionPersistence.locate(session.header)?.path)

  ctx.tools.register({
    name: 'recall', ...settings.tools.recall,
    output: {schema: {type: 'string'}, render: (_args, text) => [{type: 'text', text}]},
    async execute(args, {agent, signal}) {
      const {text, failure} = await ask(nodeHost(signal), 'recall', {log: await logOf(agent.session), arguments: args})
      if (failure) throw new Error(failure)
      return text
    },
  })

  // DSH's /compact takes no text, so each agent gets one that does, in front of it.
  ctx.on('agent/created', ({agent}) => {
    const own = ctx.commands.find(agent, 'compact')
    const handler = async invocation => {
      const command = {focus: invocation.rawInput.trim()}
      typed.set(agent.session.id, command)
      const result = await own.handler({...invocation, rawInput: ''}).finally(() => typed.delete(agent.session.id))
      return {...result, text: [result.text, command.notice].filter(Boolean).join(' ')}
    }
    if (own) agent.ctx.inject(['commands'], scope => void scope.commands.register({...own, input: {hint: '[focus]'}, handler}))
  })

  // Every compaction engine, in every preset, asks for its summary through this event.
  ctx.on('llm/stream', (options, next) => (options.purpose === 'compaction' ? summarize(options, next) : next()))

  async function* summarize({sessionId, provider, model, messages, signal}, next) {
    const command = typed.get(sessionId), windowOf = async name => (await ctx.llm.resolveModelInfo(provider, name, signal)).context?.contextWindow
    const complete = async ({system, prompt, max_tokens}) => {
      const message = {id: crypto.randomUUID(), role: 'user', content: [{type: 'text', text: prompt}], source: {kind: 'plugin', plugin: name}}
      const chunks = await Array.fromAsync(ctx.llm.stream({provider, model: settings.model, system, messages: [message], maxTokens: max_tokens, signal}))
      const {kind, failure} = chunks.at(-1).reason, usage = chunks.findLast(chunk => chunk.usage)?.usage
      return {
        text: textOf(chunks.flatMap(chunk => chunk.block ?? [])), stop: kind, error: failure?.message, status: failure?.status,
        usage: usage && {input: usage.inputTokens, cache_read: usage.cacheReadTokens, cache_write: usage.cacheWriteTokens, output: usage.outputTokens},
      }
    }
    const request = async () => ({
      log: await logOf(ctx.sessions.get(sessionId)), records: [messages.at(-2).id], own_tail: true, recall: 'recall',
      automatic: !command, focus: command?.focus, window: await windowOf(model),
      summarizer: settings.model && {name: settings.model, window: await windowOf(settings.model), reasons: true},
    })
    const {checkpoint, skip, failure} = await request().then(r => ask(nodeHost(signal, complete), 'compact', r), error => ({failure: error.message}))
    const notice = failure ? fallingBack(failure) : skip ?? `compactx: ${checkpoint.notice}.`
    if (command) command.notice = notice
    ctx.logger[failure ? 'warn' : 'info'](notice)
    if (failure) return yield* next()
    if (skip) throw new Error(skip)
    yield {type: 'block-start', index: 0, blockType: 'text'}
    yield {type: 'block-end', index: 0, block: {type: 'text', text: checkpoint.text}}
    yield {type: 'finish', reason: {kind: 'stop'}}
  }
}
