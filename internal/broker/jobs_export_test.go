package broker

// MergeJobs does now what tending does a few times a second.
func (b *Broker) MergeJobs() error {
	_, err := b.catalog.jobs.Merge(b.options.JournalFileBytes)
	return err
}
