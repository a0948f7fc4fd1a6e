package writer

import (
	"context"
	"errors"
	"time"

	"github.com/auditlake/auditlake/internal/objstore"
)

const maintenanceInterval = time.Hour

// maintain runs maintenance now and every hour, until Close.
func (w *Writer) maintain(ctx context.Context) {
	defer close(w.maintained)
	select {
	case <-w.connected:
	case <-w.closing:
		if !w.isConnected() {
			return
		}
	}
	for mode := w.config.Maintenance; mode != MaintenanceOff; {
		var err error
		if mode == MaintenanceAll {
			if _, err = w.keeper.Maintain(ctx); errors.Is(err, objstore.ErrDenied) {
				w.config.Logger.Info("these credentials may not delete, so this writer only publishes: run auditlake maintain elsewhere")
				mode = MaintenancePublish
			}
		}
		if mode == MaintenancePublish {
			err = w.keeper.Publish(ctx)
		}
		w.warn(ctx, "maintenance failed", err)
		select {
		case <-time.After(maintenanceInterval):
		case <-w.closing:
			return
		}
	}
}

// publish also overwrites the files that late records have gone into, if the writer does all maintenance and its credentials allow that.
func (w *Writer) publish(ctx context.Context) error {
	if w.config.Maintenance == MaintenanceAll {
		if err := w.keeper.PublishAll(ctx); !errors.Is(err, objstore.ErrDenied) {
			return err
		}
	}
	return w.keeper.Publish(ctx)
}
