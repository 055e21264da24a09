/** Files that are dropped anywhere on the page. */

export function onDrop(take: (files: File[]) => void): void {
  const mark = (on: boolean): boolean => document.body.classList.toggle('dropping', on);
  const hasFiles = (event: DragEvent): boolean => event.dataTransfer?.types.includes('Files') ?? false;
  addEventListener('dragover', (event) => {
    if (mark(hasFiles(event))) event.preventDefault();
  });
  addEventListener('dragleave', (event) => {
    if (!event.relatedTarget) mark(false);
  });
  addEventListener('drop', (event) => {
    mark(false);
    if (!event.dataTransfer || !hasFiles(event)) return;
    event.preventDefault();
    take([...event.dataTransfer.files]);
  });
}
