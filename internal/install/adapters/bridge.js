// Written by `compactx install`, which overwrites any change. `compactx uninstall` removes it.
const settings = SETTINGS

// ask sends compactx one request and resolves with its last word, which may be a failure.
// The host starts the process, writes a file and calls the model, each in its own way.
function ask(host, action, request) {
  return new Promise(async resolve => {
    const answer = async call => {
      const reply = await host.complete(call).catch(error => ({error: String(error.message ?? error), status: 400}))
      await host.write(call.answer, JSON.stringify(reply)).catch(() => {}) // compactx no longer wants it
    }
    let rest = ''
    try {
      // The loop goes on after the last word, since compactx stays to see the checkpoint applied.
      for await (const text of host.run([settings.program, 'adapter', action, ...(settings.store ? ['--store', settings.store] : [])], JSON.stringify({version: settings.version, agent: settings.agent, ...request}))) {
        const lines = (rest + text).split('\n')
        rest = lines.pop()
        for (const event of lines.map(line => JSON.parse(line))) event.call ? answer(event.call) : resolve(event)
      }
      resolve({failure: `${settings.program} ended without an answer.`})
    } catch (error) {
      resolve({failure: `${settings.program} could not be run (${error.message}). Run \`compactx install\` again.`})
    }
  })
}

const fallingBack = failure => `The built-in compaction is used, as compactx failed: ${failure}`
