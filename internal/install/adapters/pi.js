
export default function (pi) {
  pi.registerTool({
    name: 'recall', label: 'Recall', ...settings.tools.recall,
    async execute(_id, args, signal, _update, ctx) {
      const {text, failure} = await ask(nodeHost(signal), 'recall', {log: ctx.sessionManager.getSessionFile(), arguments: args})
      if (failure) throw new Error(failure)
      return {content: [{type: 'text', text}], details: {}}
    },
  })

  // pi clears the screen just after a compaction, so that is when the user is told of it.
  let notice
  pi.on('session_compact', (_event, {ui}) => void setTimeout(() => notice && ui.notify(...notice)))

  pi.on('session_before_compact', async ({branchEntries, customInstructions, preparation, reason, signal}, ctx) => {
    const models = ctx.modelRegistry
    const named = models.getAvailable().filter(m => m.id === settings.model || `${m.provider}/${m.id}` === settings.model)
    const model = named.find(m => m.provider === ctx.model?.provider) ?? named[0]
    const complete = async ({system, prompt, max_tokens}) => {
      const context = {systemPrompt: system, messages: [{role: 'user', content: prompt, timestamp: Date.now()}]}
      const {content, stopReason, errorMessage, usage} = await models.complete(model, context, {maxTokens: max_tokens, maxRetries: 0, cacheRetention: 'none', signal})
      return {text: textOf(content), stop: stopReason, error: errorMessage, usage: {...usage, cache_read: usage.cacheRead, cache_write: usage.cacheWrite}}
    }
    const {checkpoint, skip, failure} = settings.model && !(model && models.complete)
      ? {failure: `this pi does not let an extension call ${settings.model}. Run \`compactx install pi\` with another --model, or none.`}
      : await ask(nodeHost(signal, complete), 'compact', {
        log: ctx.sessionManager.getSessionFile(), records: [branchEntries.at(-1).id], recall: 'recall',
        automatic: reason ? reason !== 'manual' : !ctx.isIdle(), focus: customInstructions, window: ctx.model?.contextWindow,
        summarizer: model && {name: model.id, window: model.contextWindow, max_output: model.maxTokens, reasons: model.reasoning},
      })
    if (signal.aborted) return {cancel: true}
    notice = failure ? [fallingBack(failure), 'warning'] : [skip ?? `compactx: ${checkpoint.notice}`, 'info']
    if (!checkpoint) {
      ctx.ui.notify(...notice)
      return skip && {cancel: true}
    }
    // pi keeps nothing if no entry has the ID.
    return {compaction: {summary: checkpoint.text, firstKeptEntryId: checkpoint.tail[0]?.id ?? checkpoint.id, tokensBefore: preparation.tokensBefore, details: {compactx: checkpoint.id}}}
  })
}
