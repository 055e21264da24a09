/** Keeps the end of growing content in view, unless the reader has scrolled up. Returns a function that goes back to it. */
export function followEnd(scroller: HTMLElement, content: HTMLElement): () => void {
  let following = true;
  let lastTop = 0;
  const follow = (): void => {
    if (following) scroller.scrollTop = scroller.scrollHeight;
  };
  scroller.addEventListener('scroll', () => {
    const { scrollTop, scrollHeight, clientHeight } = scroller;
    // Only a move upwards lets go: the content may have grown since the last move down.
    if (scrollHeight - scrollTop - clientHeight < 8) following = true;
    else if (scrollTop < lastTop) following = false;
    lastTop = scrollTop;
  });
  // What the reader unfolds or edits should stay where it is.
  content.addEventListener(
    'click',
    ({ target }) => {
      if (target instanceof Element && target.closest('summary, .question button')) following = false;
    },
    true,
  );
  const observer = new ResizeObserver(follow);
  observer.observe(content);
  observer.observe(scroller);
  return () => {
    following = true;
    follow();
  };
}
