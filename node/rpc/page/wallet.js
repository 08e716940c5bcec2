// "Add to wallet": asks a browser wallet to add the network (EIP-3085), and shows the same settings to anyone without one.

import { byId, facts, mono, setText, update } from "./dom.js";
import { ENDPOINT } from "./rpc.js";

/** @typedef {{ request(call: { method: string, params: unknown[] }): Promise<unknown> }} Wallet */

/** @param {number} chainId */
export async function addToWallet(chainId) {
  const network = {
    chainId: `0x${chainId.toString(16)}`,
    chainName: `sherd ${chainId}`,
    rpcUrls: [ENDPOINT],
    nativeCurrency: { name: "sherd coin", symbol: "SHERD", decimals: 18 },
  };
  const settings = facts({
    "Network name": mono(network.chainName),
    "RPC URL": mono(ENDPOINT),
    "Chain id": mono(String(chainId)),
    Symbol: mono(network.nativeCurrency.symbol),
    Decimals: mono(String(network.nativeCurrency.decimals)),
  });
  update(byId("wallet-settings"), settings);
  /** @type {HTMLDialogElement} */ (byId("wallet")).showModal();

  const wallet = /** @type {{ ethereum?: Wallet }} */ (window).ethereum;
  if (!wallet)
    return setText("wallet-note", "This browser has no wallet. Enter these settings in any Ethereum wallet.");
  setText("wallet-note", "Confirm these settings in your wallet.");
  try {
    await wallet.request({ method: "wallet_addEthereumChain", params: [network] });
    setText("wallet-note", "The network is in your wallet.");
  } catch (error) {
    const { message } = /** @type {{ message?: string }} */ (error);
    setText("wallet-note", `The wallet did not add the network (${message}). You can enter these settings by hand.`);
  }
}
