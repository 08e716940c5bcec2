// "Add to wallet": asks a browser wallet to add the network (EIP-3085), and shows the same settings to anyone without one.

import { byId, facts, mono, setText, update } from "./dom.js";
import { ENDPOINT } from "./rpc.js";

/** @typedef {{ request(call: { method: string, params: unknown[] }): Promise<unknown> }} Wallet */

/** @typedef {{ zilliqaId: number, ethereumId: number, lookup: boolean }} Chain */

const MESSAGE_VERSION = 1;
/** The hosts that wallets reach without HTTPS. */
const LOCAL_HOSTS = ["localhost", "127.0.0.1", "[::1]"];

/** @param {Chain} chain */
export async function addToWallet({ zilliqaId, ethereumId, lookup }) {
  const network = {
    chainId: `0x${ethereumId.toString(16)}`,
    chainName: `sherd ${ethereumId}`,
    rpcUrls: [ENDPOINT],
    nativeCurrency: { name: "sherd coin", symbol: "SHERD", decimals: 18 },
  };
  const url = () => (lookup ? mono(ENDPOINT) : "A lookup node's URL");
  const ethereum = facts({
    "Network name": mono(network.chainName),
    "RPC URL": url(),
    "Chain id": mono(String(ethereumId)),
    Symbol: mono(network.nativeCurrency.symbol),
    Decimals: mono(String(network.nativeCurrency.decimals)),
  });
  const zilliqa = facts({
    "RPC URL": url(),
    "Chain id": mono(String(zilliqaId)),
    "Message version": mono(String(MESSAGE_VERSION)),
  });
  update(byId("ethereum-settings"), ethereum);
  update(byId("zilliqa-settings"), zilliqa);
  /** @type {HTMLDialogElement} */ (byId("wallet")).showModal();

  if (!lookup)
    return setText(
      "wallet-note",
      "This node is not a lookup, so a wallet could not find its transfers here. Open a lookup node's page to add " +
        "the network. On a local testnet, that is the RPC URL that sherd testnet up prints.",
    );
  if (location.protocol === "http:" && !LOCAL_HOSTS.includes(location.hostname))
    return setText(
      "wallet-note",
      "Browser wallets add a network only over HTTPS or from localhost, and this page came over plain HTTP. Put an " +
        "HTTPS proxy in front of the node, forward its port to localhost, or enter these settings by hand.",
    );
  const wallet = /** @type {{ ethereum?: Wallet }} */ (window).ethereum;
  if (!wallet) return setText("wallet-note", "This browser has no wallet. Enter these settings in any wallet.");
  setText("wallet-note", "Confirm these settings in your wallet.");
  try {
    await wallet.request({ method: "wallet_addEthereumChain", params: [network] });
    setText("wallet-note", "The network is in your wallet.");
  } catch (error) {
    const { message } = /** @type {{ message?: string }} */ (error);
    setText("wallet-note", `The wallet did not add the network (${message}). You can enter these settings by hand.`);
  }
}
