package diag

// SettingsConflict is the code of an installation that would harm what is there.
const SettingsConflict Code = "settings-conflict"

var installEntries = []Entry{
	{SettingsConflict, ClassInput, "an agent's settings leave no place for compactx, and were not changed",
		"Mend that file, or take an entry of your own that is named compactx out of it, and run again."},
}
