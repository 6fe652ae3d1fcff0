
import {spawn} from 'node:child_process'
import {once} from 'node:events'
import {writeFile} from 'node:fs/promises'

const nodeHost = (signal, complete) => ({
  complete,
  write: writeFile,
  async *run([program, ...args], input) {
    const child = spawn(program, args, {stdio: ['pipe', 'pipe', 'ignore'], windowsHide: true})
    await once(child, 'spawn')
    signal?.addEventListener('abort', () => child.kill(), {once: true})
    child.stdin.on('error', () => {}).end(input)
    yield* child.stdout.setEncoding('utf8')
  },
})

const textOf = blocks => blocks.filter(block => block.type === 'text').map(block => block.text).join('')
