package codex

// ThreadLog returns the path of a thread's rollout in one of Codex's folders, or ""
// if it has none. The ID is compared with the files' names, and is never a path.
func ThreadLog(folder, thread string) string {
	if thread == "" {
		return ""
	}
	return current(rollouts(folder))[thread]
}
